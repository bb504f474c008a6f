package httprules

import (
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
)

// Masked stands in for a secret value.
const Masked = "***"

// Masking says which values stay out of Kafka. The zero value masks those
// whose names or shapes suggest a secret.
type Masking struct {
	Off bool

	// Also and Keep name more fields to mask, and fields not to. A name is as
	// in the request, such as X-Tenant or email, in any letter case.
	Also, Keep []string
}

var (
	// secretParts count anywhere in a name, whatever separates its words.
	secretParts = []string{
		"passw", "passphrase", "passcode", "pwd", "secret", "token", "cookie", "authoriz", "authoris", "authentic",
		"credential", "session", "sessid", "signature", "csrf", "xsrf", "jwt", "bearer", "oauth", "saml", "assertion",
		"apikey", "accesskey", "authkey", "authcode", "privatekey", "cardnumber", "creditcard", "codeverifier",
	}
	// secretWords count only as whole words, since "author" and "keyword" are harmless.
	secretWords = []string{"auth", "key", "pass", "pw", "psw", "pswd", "pin", "otp", "totp", "sig", "sid", "hmac", "creds", "ticket", "cvv", "cvc", "ssn"}
	// secretEndings count at the end of a word, as in "appkey", unless it is one of plainWords.
	secretEndings = []string{"key", "auth", "pass"}
	plainWords    = []string{"monkey", "donkey", "turkey", "hockey", "jockey", "whiskey", "hotkey", "bypass", "compass"}
	// secretCode is OAuth's name for its grant, or a code that logs someone in. A country code is neither.
	secretCode = regexp.MustCompile(`^code$|(access|activation|backup|confirm(ation)?|device|fa|login|otp|pin|recovery|reset|security|sms|verif(y|ication))code`)

	// labelNames are the members that say what the "value" beside them is.
	labelNames = []string{"name", "key", "type", "field", "label", "path", "id"}

	nameWord     = regexp.MustCompile(`[A-Z]+[a-z]*|[a-z]+`)
	acronym      = regexp.MustCompile(`([A-Z])([A-Z][a-z])`)  // its end, as in PINNumber
	valueEnd     = regexp.MustCompile(`[&#]|; *[\w.\[\]-]+=`) // A password may have a semicolon.
	nameEscape   = regexp.MustCompile(`%(25)*[0-9A-Fa-f]{2}`)
	escapedEqual = regexp.MustCompile(`^%(25)*3[Dd]`)
)

const (
	rememberedNames   = 4096
	longestRemembered = 512 // bytes
	longestMaskName   = 128 // of the text before an "=" that is taken for its name
)

type masker struct {
	Masking
	verdicts      memo[bool]
	announcements memo[int]
	keepAccounts  bool // while the value in hand is of a field that Keep names
}

// memo remembers judgements of short texts, in bounded memory.
type memo[T any] map[string]T

func (m *memo[T]) get(name string, judge func(string) T) T {
	verdict, ok := (*m)[name]
	if !ok {
		if *m == nil || len(*m) >= rememberedNames {
			*m = memo[T]{}
		}
		if verdict = judge(name); len(name) <= longestRemembered {
			(*m)[strings.Clone(name)] = verdict
		}
	}
	return verdict
}

// redaction is a text in which parts are masked from left to right.
type redaction struct {
	text   string
	masked []byte // text[:done]
	done   int
}

func (r *redaction) mask(start, end int) {
	r.masked, r.done = append(append(r.masked, r.text[r.done:start]...), Masked...), end
}

func (r *redaction) String() string {
	if r.masked == nil {
		return r.text
	}
	return string(r.masked) + r.text[r.done:]
}

// secret reports whether a field of this name must not be shipped.
func (m *masker) secret(name string) bool { return !m.Off && m.verdicts.get(name, m.judge) }

func hasName(names []string, name string) bool {
	return slices.ContainsFunc(names, func(other string) bool { return strings.EqualFold(name, other) })
}

func (m *masker) judge(name string) bool {
	switch {
	case hasName(m.Keep, name):
		return false
	case hasName(m.Also, name):
		return true
	}
	name = unescapeAll(name)
	words := nameWord.FindAllString(name, -1)
	joined := strings.ToLower(strings.Join(words, ""))
	words = append(words, nameWord.FindAllString(acronym.ReplaceAllString(name, "$1 $2"), -1)...)
	return slices.ContainsFunc(secretParts, func(part string) bool { return strings.Contains(joined, part) }) ||
		slices.ContainsFunc(words, isSecretWord) || secretCode.MatchString(joined) || strings.Contains(strings.ToLower(name), "[code]")
}

func isSecretWord(word string) bool {
	word = strings.ToLower(word)
	return slices.Contains(secretWords, word) || !slices.Contains(plainWords, word) &&
		slices.ContainsFunc(secretEndings, func(ending string) bool { return strings.HasSuffix(word, ending) })
}

// labelled reports JSON such as {"name": "password", "value": "..."} or ["password", "..."].
func (m *masker) labelled(value gjson.Result) (secret bool) {
	if value.IsArray() {
		return value.Get("#").Int() == 2 && m.secret(value.Get("0").Str)
	}
	value.ForEach(func(key, member gjson.Result) bool {
		secret = slices.Contains(labelNames, strings.ToLower(key.Str)) && m.secret(member.Str)
		return !secret
	})
	return secret
}

// isLabelledValue reports a member that the label beside it speaks of.
func isLabelledValue(name string) bool {
	return strings.Contains(strings.ToLower(name), "value") || strings.EqualFold(name, "val")
}

// field names the field whose value comes next.
func (m *masker) field(name string) { m.keepAccounts = hasName(m.Keep, name) }

// inside masks the secrets in the value of a harmless field, such as the token
// in a referrer's query. Where a secret's end is not plain to see, the whole
// value is masked.
func (m *masker) inside(text string) string {
	if m.Off {
		return text
	}
	text = m.shapes(text)
	if strings.Contains(text, "=") || strings.Contains(text, "%") {
		text = m.pairs(text)
	}
	if plain := unescapeAll(text); m.namesSecret(plain) || plain != text && m.shapes(plain) != plain {
		return Masked
	}
	return text
}

// pairs masks the value of each name=value with a secret's name, however often
// the text has been URL-encoded.
func (m *masker) pairs(text string) string {
	out, name := redaction{text: text}, 0
	for i := 0; i < len(text); i++ {
		c, equal := text[i], 0
		switch {
		case c == '=':
			equal = 1
		case c == '%' && i+2 < len(text) && (text[i+1] == '3' || text[i+1:i+3] == "25"):
			equal = len(escapedEqual.FindString(text[i:]))
		case c != '%' && !inName(c):
			name = i + 1
		}
		if equal == 0 {
			continue
		}
		value := i + equal
		if m.secretEscaped(text[max(name, i-longestMaskName):i]) {
			length := len(text) - value
			if end := valueEnd.FindStringIndex(text[value:]); end != nil {
				length = end[0]
			}
			out.mask(value, value+length)
			value += length
		}
		i, name = value-1, value
	}
	return out.String()
}

// secretEscaped judges text such as "a%26token", which ends in a name.
func (m *masker) secretEscaped(text string) bool {
	if !strings.Contains(text, "%") {
		return m.secret(text)
	}
	return m.secret(unescapeQuery(text)) || slices.ContainsFunc(nameEscape.Split(text, -1), m.secret)
}
