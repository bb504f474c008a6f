package httprules

import (
	"math"
	"path"
	"regexp"
	"slices"
	"strings"
)

// A path does not say which of its segments are secrets and which are ids, so
// the word before a segment decides, with its length. Masking every long random
// segment would be simpler, but would take /orders/8f3a... out of every record.
//
// These are the shortest segments that are masked after each kind of word.
const (
	afterSecret     = 1           // /token/x1, /reset-password/8f3a
	afterLink       = 16          // /verify/..., but not /confirm/ORD-1234
	afterSecretName = 32          // /sessions/..., but not a UUID, a ULID or an ObjectId
	afterOther      = math.MaxInt // /orders/...
)

const (
	longestWord   = 16 // letters
	longestNumber = 5  // digits: a one-time code has six
)

var (
	// announcesSecret and announcesLink match a segment's words, in lower case and joined by dashes.
	announcesSecret = regexp.MustCompile(`(token|secret|passw(or)?d|pwd|passcode|(api|access)-?key|session-?id|\b(t?otp|jwt)|(\b|password)reset)$`)
	announcesLink   = regexp.MustCompile(`\b(verify|verification|confirm(ation)?|activat(e|ion)|invit(e|ation)|recover|unsubscribe|magic-?link)\b|\b(session|key|sig|signature)$`)

	// hookURL is how Telegram, Slack and Discord put a token in a path.
	hookURL = regexp.MustCompile(`(/bot\d+:|/services/T[A-Z\d]+/B[A-Z\d]+/|/api/(?:v\d+/)?webhooks/\d+/)[\w-]{20,}`)

	endsSegment  = newByteSet("/?#&;,()<>\"' \t\r\n")
	endsWord     = newByteSet("-_.:")
	assetEndings = []string{".js", ".css", ".map", ".png", ".jpg", ".gif", ".svg", ".ico"}
)

// segments masks the secrets in any path that the text holds.
func (m *masker) segments(text string) string {
	if !strings.Contains(text, "/") {
		return text
	}
	out := redaction{text: text}
	var earlier, before string // the last two segments of this path
	longest := 0
	for start := 0; start < len(text); {
		end := endsSegment.next(text, start)
		segment := text[start:end]
		if start > 0 && text[start-1] == '/' {
			if length := m.secretLength(earlier, before, segment); length > 0 {
				out.mask(end-length, end)
			}
			longest = max(longest, len(segment))
		}
		if earlier, before = before, segment; end < len(text) && text[end] != '/' {
			earlier, before = "", ""
		}
		start = end + 1
	}
	if longest < shortestIssued {
		return out.String()
	}
	return maskHooks(out.String())
}

func maskHooks(text string) string {
	if strings.Contains(text, "/bot") || strings.Contains(text, "/services/T") || strings.Contains(text, "/webhooks/") {
		return hookURL.ReplaceAllString(text, "${1}"+Masked)
	}
	return text
}

// secretLength is how much of the segment's end is a secret.
func (m *masker) secretLength(earlier, before, segment string) int {
	if m.secretSegment(earlier, before, segment) {
		return len(segment)
	}
	if name, value, named := strings.Cut(segment, ":"); named && m.secretParameter(name, value) {
		return len(value)
	}
	return 0
}

// secretSegment looks two segments back for links such as /reset/USER/TOKEN.
func (m *masker) secretSegment(earlier, before, segment string) bool {
	if before == "" || isPlain(segment) || slices.Contains(assetEndings, path.Ext(segment)) {
		return false
	}
	shortest := m.shortestSecretAfter(before)
	if len(segment) >= afterLink && m.shortestSecretAfter(earlier) <= afterLink {
		return true
	}
	return len(segment) >= shortest && (shortest < afterSecretName || !isUUID(segment))
}

// secretParameter tells /login/token:8f3a from /sessions:list and from //auth:8080.
func (m *masker) secretParameter(name, value string) bool {
	return m.secret(name) && (!isPlain(value) || strings.HasSuffix(strings.ToLower(name), "password"))
}

func (m *masker) shortestSecretAfter(segment string) int {
	if !isPlain(segment) { // or ids would crowd the names out of the memo
		return afterOther
	}
	return m.announcements.get(segment, m.judgeAnnouncement)
}

func (m *masker) judgeAnnouncement(segment string) int {
	words := nameWord.FindAllString(segment, -1)
	switch joined := strings.ToLower(strings.Join(words, "-")); {
	case len(words) == 0 || hasName(m.Keep, segment):
		return afterOther
	case hasName(m.Also, segment) || announcesSecret.MatchString(joined):
		return afterSecret
	case announcesLink.MatchString(joined):
		return afterLink
	case m.secret(words[len(words)-1]):
		return afterSecretName
	}
	return afterOther
}

// isPlain reports text that a person named or a counter numbered: words, short
// numbers and versions, as in "checkStatus", "v2" and "page-17.html".
func isPlain(text string) bool {
	for start := 0; start < len(text); {
		end := endsWord.next(text, start)
		part := text[start:end]
		if number := strings.TrimPrefix(part, "v"); !isWords(part) && (len(number) > longestNumber || !allDigits(number)) {
			return false
		}
		start = end + 1
	}
	return true
}

// isWords takes a capital to start a word of three letters or more, which few
// in a random text do.
func isWords(text string) bool {
	letters := 0
	for i := range len(text) {
		if isUpper(text[i]) {
			if i+2 >= len(text) || isUpper(text[i+1]) || isUpper(text[i+2]) {
				return false
			}
			letters = 0
		}
		if letters++; letters > longestWord || !isLetter(text[i]) {
			return false
		}
	}
	return true
}
