package httprules

import (
	"fmt"
	"math/rand/v2"
	"net/url"
	"strings"
	"testing"
)

// These are the numbers that card schemes and banks publish for tests.
var accountNumbers = []string{
	"4111111111111111", "4111 1111 1111 1111", "4111-1111-1111-1111", "4111.1111.1111.1111", "4111 - 1111 - 1111 - 1111", "4111\u00a01111\u00a01111\u00a01111",
	"41111111 11111111", "4222222222222", "5555555555554444", "2223003122003222", "378282246310005", "3782 822463 10005", "3056 930902 5904",
	"6011111111111117", "3566002020360505", "6200000000000005", "6205 5000 0000 0000 004", "6759649826438453",
	"DE89370400440532013000", "DE89 3704 0044 0532 0130 00", "de89-3704-0044-0532-0130-00", "GB82 WEST 1234 5698 7654 32", "NO9386011117947",
	"FR14 2004 1010 0505 0001 3M02 606", "MT84MALT011000012345MTLCAST001S", "AD1200012030200359100100", "NL91ABNA0417164300",
}

func TestAccountNumbersAreMaskedWhereverTheyAre(t *testing.T) {
	for _, number := range accountNumbers {
		escaped := url.QueryEscape(number)
		lines := []string{
			`{"url":"/p?n=` + escaped + `"}`,
			`{"url":"/p?` + escaped + `=1"}`,
			`{"url":"/pay/` + url.PathEscape(number) + `.json"}`,
			`{"url":"/p","referer":"http://h/?a=` + url.QueryEscape("/b?c="+escaped) + `"}`,
			`{"url":"/p","headers":{"X-Odd":` + quoted("n:"+number) + `}}`,
			`{"url":"/p","body":{"card":{"number":` + quoted(number) + `}}}`,
			`{"url":"/p","body":{"a":[{` + quoted(number) + `:1}]}}`,
			`{"url":"/p","body":{"note":` + quoted("on 12 May,\n"+number+" 12 27, thanks") + `}}`,
			`{"url":"/p","body":{"json":` + quoted(`{"n":"`+number+`"}`) + `}}`,
			post("application/x-www-form-urlencoded", "n=pan"+escaped),
		}
		if allDigits(number) {
			lines = append(lines, `{"url":"/p","body":{"a":[`+number+`],"b":`+number+`.0}}`, `{"url":"/p","host":"`+number+`.example"}`)
		}
		for _, line := range lines {
			got := readOne(t, line, reading{})
			if !strings.Contains(got, Masked) || strings.Contains(got, number[:4]) || strings.Contains(got, number[len(number)-3:]) {
				t.Errorf("%s gives %s", line, got)
			}
		}
	}
}

func TestAccountNumbersAreMaskedHoweverTheyAreWritten(t *testing.T) {
	for _, line := range []string{
		`{"url":"/p","body":{"n":4.111111111111111E15}}`,
		`{"url":"/p","body":{"n":[4.111111111111111e+15]}}`,
		`{"url":"/p?n=4.111111111111111E15"}`,
		`{"url":"/p?n=4.111111111111111e+15"}`,
		`{"url":"/p?n=4111%0D%0A1111%0D%0A1111%0D%0A1111"}`,
		`{"url":"/p?n=4111%A01111%A01111%A01111"}`,
		`{"url":"/p","body":{"json":"[\"4111\\u00a01111\\u00a01111\\u00a01111\"]"}}`,
		`{"url":"/p","body":{"json":"[\"4111\\u202f1111\\u202f1111\\u202f1111\"]"}}`,
		`{"url":"/p","body":{"json":"[\"4111\\u202F1111\\u202F1111\\u202F1111\"]"}}`,
		`{"url":"/p","client":"4111%2D1111%2D1111%2D1111"}`,
		`{"url":"/p","host":"4111%2D1111%2D1111%2D1111"}`,
	} {
		if got := readOne(t, line, reading{}); !strings.Contains(got, Masked) || strings.Contains(got, "1111") {
			t.Errorf("%s gives %s", line, got)
		}
	}
}

func TestOnlyTheAccountNumberIsMasked(t *testing.T) {
	var m masker
	for text, want := range map[string]string{
		"1234 4111 1111 1111 1111 1227 x":                   "1234 *** 1227 x",
		"4111111111111111,5555555555554444":                 "***,***",
		"/a%204111%201111%201111%201111/b":                  "/a%20***/b",
		"like %4111111111111111%":                           "like %***%",
		"a 5.10510510510510E15 b":                           "a *** b",
		";4111111111111111=2712?":                           ";***=2712?",
		"to DE89 3704 0044 0532 0130 00 or NO9386011117947": "to *** or ***",
	} {
		if got := m.inside(text); got != want {
			t.Errorf("%s gives %s, want %s", text, got, want)
		}
	}
	for _, text := range []string{
		"4111111111111112", "DE89370400440532013001", "DE893704004405320130001", "XX89370400440532013000", "41111111111111110000", "1411111111111111",
		"0.4111111111111111", "4111.111111111111", "41111111-1111-1111-abcd-111111111111", "abcdabcd-abcd-abcd-4111-111111111111",
		"9f86d081ab4111111111111111cd2b0b822cd15d", "be695e84-ff32-e8c5-cc38-8fc52ce19c27", "4111-11-11 11:11:11", "1440859442977", "%4", "1234567890123%1", "de8",
		"4.111111111111111E14", "4.111111111111111E-15", "4.111111111111111E99", "4.111111111111111e", "4.2E15 or so, by now",
	} {
		if got := m.inside(text); got != text {
			t.Errorf("%s gives %s", text, got)
		}
	}
}

func TestAKeptNameKeepsANumberThatLooksLikeACard(t *testing.T) {
	const line = `{"url":"/ean/N/x/N?ean=N&y=N","referer":"/?ean=N","body":{"ean":[N,{"z":N},"N"],"w":N}}`
	got := readOne(t, strings.ReplaceAll(line, "N", "4222222222222"), reading{Masking: Masking{Keep: []string{"ean"}}})
	want := `/ean/N/x/*** {"v":1,"fields":{"query.ean":"N","query.y":"***","header.referer":"/?ean=N",` +
		`"body.ean[0]":N,"body.ean[1].z":"***","body.ean[2]":"N","body.w":"***"}}`
	if got = strings.ReplaceAll(got, "4222222222222", "N"); got != want {
		t.Errorf("got %s", got)
	}
}

func TestUsualIDsAreNeverTakenForAccounts(t *testing.T) {
	var m masker
	random := rand.New(rand.NewPCG(1, 2))
	for range 3000 {
		a, b := random.Uint64(), random.Uint64()
		text := fmt.Sprintf("%016x%016x/%08x-%04x-%04x-%04x-%012x/%d/%d/%v", a, b, a>>32, uint16(a), uint16(b), uint16(a>>16), b>>16,
			1_700_000_000_000+a%1e11, 1_700_000_000_000_000+b%1e14, random.Float64())
		if got := m.accounts(text); got != text {
			t.Fatalf("%s gives %s", text, got)
		}
	}
}
