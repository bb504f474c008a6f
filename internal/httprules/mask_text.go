package httprules

import (
	"bytes"
	"encoding/base64"
	"regexp"
	"strconv"
	"strings"
)

const (
	// shortestToken tells "Bearer 8f3a..." in the middle of a text from "ring bearer pillow".
	shortestToken = 16
	// shortestIssued is the length of the shortest of issuedTokens, prefix included.
	shortestIssued = 20
)

// issuedTokens are the prefixes that services give their tokens so that a leak
// can be found. A prefix that a name might have too must be followed by so many
// letters and digits.
var issuedTokens = []struct {
	prefix   string
	unbroken int
}{
	{"ghp_", 16}, {"gho_", 16}, {"ghu_", 16}, {"ghs_", 16}, {"ghr_", 16}, {"github_pat_", 0}, {"glpat-", 0}, // GitHub, GitLab
	{"xoxb-", 0}, {"xoxp-", 0}, {"xapp-1-", 0}, // Slack
	{"sk_live_", 0}, {"sk_test_", 0}, {"rk_live_", 0}, {"rk_test_", 0}, {"whsec_", 0}, // Stripe
	{"sk-", 20}, {"sk-proj-", 0}, {"sk-ant-", 0}, {"hf_", 30}, // OpenAI, Anthropic, Hugging Face
	{"AKIA", 16}, {"AIza", 0}, {"ya29.", 0}, // AWS, Google
	{"npm_", 30}, {"pypi-AgE", 0}, {"shpat_", 0}, {"hvs.", 0}, // npm, PyPI, Shopify, Vault
}

var (
	webToken = regexp.MustCompile(`eyJ[\w-]{8,}=*\.[\w-]*=*\.[\w.-]*`)
	// userInfo takes the user too, which is often the token. A password that cannot be a port may have any character.
	userInfo     = regexp.MustCompile(`(^//|[:=]//)(?:[^/?#\s"]*|[^/?#\s"@:\[]+:\d*[^\d/?#\s"@][^\s"@]*)@`)
	bareUserInfo = regexp.MustCompile(`^[^/?#\s"@:]+:[^/?#\s"]*@(\w)`)

	inToken      = newByteSet("ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-.")
	followsName  = newByteSet(` "'=>:`)
	startsEscape = newByteSet(`%+\`)

	lastEscapes = strings.NewReplacer(`\n`, " ", `\r`, " ", `\t`, " ", `\`, "", "+", " ")
)

// shapes masks the secrets that need no field's name to be known.
func (m *masker) shapes(text string) string {
	if strings.Contains(text, "PRIVATE KEY-----") {
		return Masked
	}
	if strings.Contains(text, "eyJ") {
		text = webToken.ReplaceAllLiteralString(text, Masked)
	}
	if strings.Contains(text, "@") {
		text = userInfo.ReplaceAllString(text, "${1}"+Masked+"@")
		if !strings.HasPrefix(text, "mailto:") {
			text = bareUserInfo.ReplaceAllString(text, Masked+"@${1}")
		}
	}
	return m.accounts(m.segments(maskIssuedTokens(text)))
}

// maskIssuedTokens looks only at the starts of long words, which few texts have.
func maskIssuedTokens(text string) string {
	out := redaction{text: text}
	for start := 0; start+shortestIssued <= len(text); {
		end := start + shortestIssued
		for end > start && inToken[text[end-1]] {
			end--
		}
		if end > start { // no long word starts before this break
			start = end
			continue
		}
		for end < len(text) && inToken[text[end]] {
			end++
		}
		if isIssuedToken(text[start:end]) {
			out.mask(start, end)
		}
		start = end
	}
	return out.String()
}

func isIssuedToken(word string) bool {
	for _, kind := range issuedTokens {
		rest, ok := strings.CutPrefix(word, kind.prefix)
		if ok && len(rest) >= kind.unbroken && !strings.ContainsAny(rest[:kind.unbroken], "_-.") && !isPlain(rest) {
			return true
		}
	}
	return false
}

// namesSecret reports text that gives a secret's name and its value, as JSON,
// XML, GraphQL, YAML, a part of a form, a header or a log's message would.
func (m *masker) namesSecret(text string) bool {
	if !followsName.anyIn(text) {
		return false
	}
	hasTags := strings.Contains(text, "</")
	for end := 0; end < len(text); end++ {
		start := end
		for end < len(text) && inName(text[end]) {
			end++
		}
		word, after := text[start:end], text[end:]
		if word == "" || after == "" {
			continue
		}
		if after[0] == ':' && (word == "urn" || word == "arn") { // whose colons part names, not values
			end = endsSegment.next(text, end)
			continue
		}
		if after[0] == ':' && !strings.HasSuffix(text[:start], "/") && m.secretBeforeColon(word, after[1:]) {
			return true
		}
		if isQuote(after[0]) {
			if name, ok := quotedName(text[:end], after); ok && m.secret(name) {
				return true
			}
		}
		if startsCredentials(word, after, start == 0 || text[start-1] == '=') || (givesValue(after) || hasTags && after[0] == '>') && m.secret(word) {
			return true
		}
	}
	return false
}

// secretBeforeColon reports "password:x", but not "Auth::Login", "msauth://" or
// "auth.example.com:443". What follows a slash is left to segments.
func (m *masker) secretBeforeColon(name, value string) bool {
	if value == "" || value[0] == ':' || strings.HasPrefix(value, "//") || strings.HasPrefix(value, Masked) {
		return false
	}
	if isDigit(value[0]) {
		name = name[strings.LastIndexByte(name, '.')+1:]
	}
	return m.secret(name)
}

// quotedName gives what the quote at the start of after closes. A phrase is
// taken for a name only if a colon follows.
func quotedName(before, after string) (name string, ok bool) {
	before = before[max(len(before)-longestMaskName, 0):]
	quote := strings.LastIndexByte(before, after[0])
	name = before[quote+1:]
	return name, quote >= 0 && (!strings.Contains(name, " ") || strings.HasPrefix(after[1:], ":"))
}

// givesValue reports whether a value in the clear follows a name, wherever that stands.
func givesValue(afterName string) bool {
	rest := strings.TrimLeft(afterName, " ")
	if value, ok := strings.CutPrefix(rest, "="); ok {
		return !strings.HasPrefix(value, Masked)
	}
	return len(rest) > 1 && rest[0] == ':' && (len(rest) < len(afterName) || rest[1] == ' ' || isQuote(rest[1]))
}

// startsCredentials reports the value of an Authorization header.
func startsCredentials(scheme, after string, first bool) bool {
	bearer := strings.EqualFold(scheme, "bearer")
	if after[0] != ' ' || !bearer && !strings.EqualFold(scheme, "basic") {
		return false
	}
	token, _, _ := strings.Cut(after[1:], " ")
	if bearer {
		return first || len(token) >= shortestToken
	}
	decoded, _ := base64.StdEncoding.DecodeString(token) // as far as it is base64
	user, _, paired := bytes.Cut(decoded, []byte(":"))
	return paired && len(user) > 0 && !bytes.ContainsFunc(decoded, func(r rune) bool { return r < ' ' || r == '\uFFFD' })
}

// unescapeAll undoes any number of URL encodings, and the backslashes of JSON
// and logs. It is for finding secrets: the result is never shipped.
func unescapeAll(text string) string {
	if !startsEscape.anyIn(text) {
		return text
	}
	out := make([]byte, 0, len(text))
	for i := range len(text) {
		out = append(out, text[i])
		for decoded := true; decoded; { // what one escape gives may complete another
			out, decoded = unescapeEnd(out)
		}
	}
	return lastEscapes.Replace(string(out))
}

// unescapeEnd decodes the escape that text ends in, if it does.
func unescapeEnd(text []byte) (_ []byte, decoded bool) {
	if len(text) < len("%00") {
		return text, false
	}
	head, digits := text[:len(text)-2], text[len(text)-2:]
	for _, mark := range [...]string{"%", `\x`, `\u00`} {
		if rest, ok := bytes.CutSuffix(head, []byte(mark)); ok {
			if c, err := strconv.ParseUint(string(digits), 16, 8); err == nil {
				return append(rest, byte(c)), true
			}
		}
	}
	return text, false
}

func inName(c byte) bool { return inToken[c] || c == '[' || c == ']' }

func isQuote(c byte) bool { return c == '"' || c == '\'' }
