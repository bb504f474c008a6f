package httprules

import (
	"slices"
	"strconv"
	"strings"
)

// Card numbers and IBANs are found by their shape and check digits. One number in
// ten passes a card's check by chance, so the number must also have an issuer's
// prefix and length, and must not be a piece of a fraction, a UUID or a hash.

const (
	shortestCard = 13 // digits
	longestCard  = 19
	shortestHash = 24 // hex digits, as in an ObjectId
	widestGap    = 3  // separators between two groups, as in "4111 - 1111"
)

// cardPrefixes are the digits that issuers' numbers of each length begin with.
var cardPrefixes = [longestCard + 1][]string{
	13: {"4"},
	14: {"30", "36", "38", "39"},
	15: {"34", "37"},
	16: {"22", "23", "24", "25", "26", "270", "271", "2720", "30", "35", "36", "38", "39", "4", "5", "6", "81", "82", "8600", "9792", "9860"},
	17: {"62", "67"},
	18: {"62", "67"},
	19: {"220", "35", "4", "50", "56", "57", "58", "6", "81"},
}

// ibanLengths is by the two letters of each country in the IBAN registry.
var ibanLengths = func() (lengths [26][26]uint8) {
	for length, countries := range map[uint8]string{
		15: "NO", 16: "BE", 18: "DK FI FK FO GL NL SD", 19: "MK SI", 20: "AT BA EE KZ LT LU MN XK", 21: "CH HR LI LV",
		22: "BG BH CR DE GB GE IE ME RS VA", 23: "AE GI IL IQ OM SO TL", 24: "AD CZ ES MD PK RO SA SE SK TN VG",
		25: "LY PT ST", 26: "IS TR", 27: "BI DJ FR GR IT MC MR SM", 28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
		29: "BR EG PS QA UA", 30: "JO KW MU YE", 31: "MT SC", 32: "LC", 33: "RU",
	} {
		for country := range strings.FieldsSeq(countries) {
			lengths[country[0]-'A'][country[1]-'A'] = length
		}
	}
	return lengths
}()

// separators are what people and forms put between the groups of a number.
var (
	separators = []string{
		" ", "-", "+", ".", "_", "\t", "\r", "\n", "%20", "\u00a0", "\u202f", "\u2009", "\u2011", "\u2013",
		"\xa0", `\u202f`, `\u202F`, `\u2009`, `\u2011`, `\u2013`, // as unescapeAll leaves those of Latin-1 and JSON
	}
	startsSeparator = newByteSet(" -+._\t\r\n%\xc2\xe2\xa0\\")
)

// accounts masks the card numbers and IBANs in a text.
func (m *masker) accounts(text string) string {
	if m.Off || m.keepAccounts {
		return text
	}
	out := redaction{text: text}
	for i := 0; i+shortestCard <= len(text); i++ {
		if !isDigit(text[i]) {
			continue
		}
		start, end := accountAt(text, i)
		if end > 0 && start >= out.done && !m.keptAt(text, start) {
			out.mask(start, end)
		}
		i = max(end, endOfDigits(text, i))
	}
	return out.String()
}

// address masks a host or a client's address, which can be any text that a client has sent.
func (m *masker) address(text string) string {
	text = m.accounts(text)
	if plain := unescapeAll(text); plain != text && m.accounts(plain) != plain {
		return Masked
	}
	return text
}

// accountAt finds the number whose first digit is at i. Its end is 0 if there is none.
func accountAt(text string, i int) (start, end int) {
	if end := endOfIBAN(text, i-2); end > 0 && !inHash(text, i-2, end) && !inUUID(text, i-2) {
		return i - 2, end
	}
	if i >= 2 && text[i-1] == '.' && isDigit(text[i-2]) {
		return 0, 0
	}
	end = max(endOfCard(text, i), endOfScientificCard(text, i))
	if end == 0 && i > 0 && text[i-1] == '%' { // The digits of an escape such as %20 are not the number's.
		i += 2
		end = endOfCard(text, i)
	}
	if end == 0 || inHash(text, i, end) || inUUID(text, i) {
		return 0, 0
	}
	return i, end
}

// keptAt reports a number after NAME/ or NAME=, where the user has asked to keep that name.
func (m *masker) keptAt(text string, at int) bool {
	if len(m.Keep) == 0 || at == 0 || text[at-1] != '/' && text[at-1] != '=' {
		return false
	}
	start := at - 1
	for start > 0 && inName(text[start-1]) {
		start--
	}
	return hasName(m.Keep, text[start:at-1])
}

func endOfDigits(text string, i int) int {
	for i < len(text) && isDigit(text[i]) {
		i++
	}
	return i
}

func endOfGap(text string, i int) int {
	for range widestGap {
		if i == len(text) || !startsSeparator[text[i]] {
			break
		}
		if n := slices.IndexFunc(separators, func(s string) bool { return strings.HasPrefix(text[i:], s) }); n >= 0 {
			i += len(separators[n])
		}
	}
	return i
}

// endOfCard takes the most groups that make a card number, since an expiry date
// may follow. Only the last group may be short, which rules out dates and addresses.
func endOfCard(text string, start int) (end int) {
	var number [longestCard]byte
	digits, groups, dotted := 0, 0, false
	for i := start; ; groups++ {
		stop := endOfDigits(text, i)
		if stop == i || groups == 0 && stop-i < 4 || digits+stop-i > longestCard {
			return end
		}
		digits += copy(number[digits:], text[i:stop])
		if fraction := dotted && groups == 1; !fraction && isCard(number[:digits]) {
			end = stop
		}
		if stop-i < 3 {
			return end
		}
		i = endOfGap(text, stop)
		dotted = text[i-1] == '.'
	}
}

// endOfScientificCard finds 4.111111111111111E15, which is how Java writes a number that has been a double.
func endOfScientificCard(text string, start int) int {
	if text[start+1] != '.' {
		return 0
	}
	stop := endOfDigits(text, start+2)
	digits := stop - start - len(".")
	if digits < shortestCard || stop+2 >= len(text) || text[stop]|0x20 != 'e' {
		return 0
	}
	from := stop + 1
	if text[from] == '+' || text[from] == ' ' { // A query's "+" is decoded as a space.
		from++
	}
	end := endOfDigits(text, from)
	exponent, err := strconv.Atoi(text[from:end])
	if err != nil || exponent >= longestCard || digits > exponent+1 {
		return 0
	}
	if !isCard([]byte(text[start:start+1] + text[start+2:stop] + strings.Repeat("0", exponent+1-digits))) {
		return 0
	}
	return end
}

// isCard applies Luhn's check to a number that has an issuer's prefix and length.
func isCard(digits []byte) bool {
	if !slices.ContainsFunc(cardPrefixes[len(digits)], func(p string) bool { return string(digits[:len(p)]) == p }) {
		return false
	}
	sum := 0
	for i, c := range digits {
		n := int(c - '0')
		if (len(digits)-i)%2 == 0 {
			n = 2*n%10 + n/5
		}
		sum += n
	}
	return sum%10 == 0
}

// endOfIBAN applies the check of ISO 13616: with its first four characters moved
// to the end, and A read as 10, an IBAN leaves 1 when divided by 97.
func endOfIBAN(text string, start int) int {
	if start < 0 || !isLetter(text[start]) || !isLetter(text[start+1]) || !isDigit(text[start+3]) {
		return 0
	}
	length := int(ibanLengths[text[start]|0x20-'a'][text[start+1]|0x20-'a'])
	remainder, digits, i := 0, 2, start+4
	for range length - 4 {
		if i = endOfGap(text, i); i == len(text) || !isAlphanumeric(text[i]) {
			return 0
		}
		if remainder = mod97(remainder, text[i]); isDigit(text[i]) {
			digits++
		}
		i++
	}
	for _, c := range []byte(text[start : start+4]) {
		remainder = mod97(remainder, c)
	}
	if length == 0 || remainder != 1 || 3*digits < length || i < len(text) && isAlphanumeric(text[i]) {
		return 0
	}
	return i
}

func mod97(remainder int, c byte) int {
	if isDigit(c) {
		return (remainder*10 + int(c-'0')) % 97
	}
	return (remainder*100 + int(c|0x20-'a') + 10) % 97
}

// inHash reports that text[start:end] is only a part of a long word of hex digits.
func inHash(text string, start, end int) bool {
	before, after := start, end
	for before > 0 && start-before < shortestHash && isAlphanumeric(text[before-1]) {
		before--
	}
	for after < len(text) && after-end < shortestHash && isAlphanumeric(text[after]) {
		after++
	}
	letters := 0
	for _, c := range []byte(text[before:after]) {
		if !isHex(c) {
			return false
		} else if isLetter(c) {
			letters++
		}
	}
	return letters >= 2 && after-before >= shortestHash && after-before > end-start
}

func inUUID(text string, at int) bool {
	for start := max(at-uuidBytes+shortestCard, 0); start <= at && start+uuidBytes <= len(text); start++ {
		if isUUID(text[start : start+uuidBytes]) {
			return true
		}
	}
	return false
}
