package httprules

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/evenkeel/evenkeel/internal/input"
)

func quoted(text string) string {
	encoded, _ := json.Marshal(text)
	return string(encoded)
}

func wantMasked(t *testing.T, text, secret string, config reading) {
	t.Helper()
	if got := readOne(t, text, config); strings.Contains(got, secret) {
		t.Errorf("%s\ngives %s", text, got)
	}
}

func TestSecretsInTextAreMaskedUnderAnyEncoding(t *testing.T) {
	const basic = "bWU6UzNDUkVU" // me:S3CRET
	for _, text := range []string{
		`https://me:S3CRET@h/`, `https://S3CRET@h/`, `https://S3CRET:x@h/`, `//me:S3CRET@h/`,
		`postgres://me:pa/S3CRET@db/`, `postgres://me:1a#S3CRET@db/`, `https://h/?password=abc;S3CRET`,
		`mutation { login(user: "me", password: "S3CRET") { id } }`, `login(password:"S3CRET")`,
		`{'password': 'S3CRET'}`, `{"user[pin]":"S3CRET"}`, `{"secret answer":"S3CRET"}`, `[{"name":"password","value":"S3CRET"}]`,
		`{"a":"{\"pin\":\"S3CRET\"}"}`, `{"to":"https:\/\/me:S3CRET@h"}`, `{"to":"/a?token\u003dS3CRET"}`, `{\x22pin\x22:\x22S3CRET\x22}`,
		`<a><w:Password Type="text">S3CRET</w:Password></a>`, "user: me\npassword: S3CRET", `password = S3CRET`,
		`password:S3CRET`, `login failed for user:me password:S3CRET again`, `user:me,db.pwd:1S3CRET`, `{pin:S3CRET}`, `token :S3CRET`, `urn:a:b token:S3CRET`,
		`https://h/reset-password/S3CRET`, `see /a/token/S3CRET.`, `/login/token:S3CRET`, `my ghp_S3CRET0123456789abcdef`,
		"Content-Disposition: form-data; name=\"pin\"\r\n\r\nS3CRET", "-----BEGIN RSA PRIVATE KEY-----\nS3CRET",
		`BEARER S3CRET`, `sent Bearer S3CRET0123456789`, `Basic ` + basic,
	} {
		once := url.QueryEscape(text)
		for _, line := range []string{
			`{"url":"/p","headers":{"X-Odd":` + quoted(text) + `}}`,
			`{"url":"/p","body":{"a":[` + quoted(text) + `]}}`,
			`{"url":"/p?a=` + once + `"}`,
			`{"url":"/p?a=` + once + `%"}`,
			`{"url":"/p?` + once + `"}`,
			`{"url":"/p","referer":"http://h/?a=` + once + `"}`,
			`{"url":"/p","referer":"http://h/?a=` + url.QueryEscape("/b?c="+once) + `"}`,
			post("application/x-www-form-urlencoded", text), // as curl -d sends anything
		} {
			wantMasked(t, line, "S3CRET", reading{})
			wantMasked(t, line, basic, reading{})
		}
	}
}

func TestSecretNamesAreKnownHoweverWritten(t *testing.T) {
	for name := range strings.FieldsSeq("X-AppKey appkey SSHKey X-AuthUser XAuth userpass pswd creds pincode otpCode mfa_code verification_code " +
		"device_code recoveryCodes code[] user%5Bpin%5D api%255Fkey PINNumber OTPValue CVVNumber SSNValue user[code]") {
		for _, format := range []string{`{"url":"/p?%s=S3CRET"}`, `{"url":"/p","headers":{"%s":"S3CRET"}}`, `{"url":"/p","body":{"%s":"S3CRET"}}`} {
			wantMasked(t, fmt.Sprintf(format, name), "S3CRET", reading{})
		}
	}
}

func TestSecretsBesideTheirNamesAreMasked(t *testing.T) {
	for _, body := range []string{
		`[{"Name":"X-Api-Key","Value":"S3CRET"}]`, `[{"op":"replace","path":"/password","value":"S3CRET"}]`,
		`{"values":["S3CRET"],"type":"password"}`, `{"headers":[["X-Api-Key","S3CRET"]]}`,
		`{"name":"password","newValue":"S3CRET"}`, `{"key":"pin","val":"S3CRET"}`,
	} {
		wantMasked(t, post("", body), "S3CRET", reading{})
	}
}

func TestKeysAndUploadsHoldNoSecrets(t *testing.T) {
	for _, line := range []string{
		`{"url":"me:S3CRET@h/p"}`, `{"url":"//me:S3CRET@h/p"}`, `{"url":"/p","headers":{"Host":"me:S3CRET@h"}}`,
		`192.0.2.1 - - [17/May/2015:10:05:03 +0200] "CONNECT me:S3CRET@h:443 HTTP/1.1" 200 5`,
	} {
		wantMasked(t, line, "S3CRET", reading{})
	}
	upload := `{"request":{"url":"http://h/","postData":{"mimeType":"multipart/form-data","params":[{"name":"f","fileName":"id.txt","value":"S3CRET"}]}}}`
	if got := readOne(t, har(upload), reading{Format: input.FormatHAR}); !strings.HasSuffix(got, `{"form.f":"id.txt"}}`) {
		t.Errorf("an upload gives %s", got)
	}
}

func TestOnlyTheSecretsOfAPathAreMasked(t *testing.T) {
	const uuid = "123e4567-e89b-12d3-a456-426614174000"
	random := strings.Repeat("a1B2", 9)
	wantKey := func(path, want string, masking Masking) {
		t.Helper()
		if key, _, _ := strings.Cut(readOne(t, `{"url":"`+path+`"}`, reading{Masking: masking}), " "); key != want {
			t.Errorf("%s gives %s, want %s", path, key, want)
		}
	}
	for _, c := range [][2]string{
		{"/token/***", "abc123"}, {"/v1/accessToken/***/info", "xKqPzWvT"}, {"/api-key/***", "a%2Bb=="}, {"/otp/***", "123456"},
		{"/reset-password/***", uuid}, {"/password/reset/***", "8f3a"}, {"/reset/42/***/", "c1x2ab-" + random}, {"/token/refresh/***", random},
		{"/verify-email/***", uuid}, {"/sessions/***", random}, {"/login/password:***", "x"}, {"/login/key:***/next", "8f3a"},
		{"/a/***/b", "eyJhbGciOiJIUzI1NiJ9.e30.c2ln"}, {"/a/***", "eyJhbGciOiJub25lIn0=.e30=.c2ln"},
		{"/a/***/b", "ghp_" + random}, {"/***", "sk_live_" + random}, {"/a/***", "sk-" + random}, {"/a/***", "AKIA" + strings.Repeat("A2", 8)},
		{"/bot12345:***/getMe", random}, {"/services/T01/B02/***", random}, {"/api/webhooks/7/***", random},
	} {
		wantKey(strings.Replace(c[0], Masked, c[1], 1), c[0], Masking{})
	}
	for _, path := range []string{
		"/orders/" + uuid, "/commit/" + random, "/users/1234567/preset/a1", "/token/refresh", "/token/v2/checkStatus", "/token/42", "/token/",
		"/tokens/1234567", "/sessions/" + uuid, "/tickets/507f1f77bcf86cd799439011", "/auth/users/" + uuid, "/orders/confirm/ORD-1234",
		"/reset/3.0.1/reset.css", "/reset-password/main.3f2a1b.js", "/the-secret-garden/IMG_1234", "/sk-learn-tutorial-for-2nd-year", "/npm_install_guide_for_es6",
	} {
		wantKey(path, path, Masking{})
	}
	wantKey("/share/8f3a/token/8f3a", "/share/***/token/8f3a", Masking{Also: []string{"share"}, Keep: []string{"token"}})
}

func TestHarmlessTextIsNotMasked(t *testing.T) {
	m := masker{}
	for _, text := range []string{
		"/v1/sessions:list", "/wiki/Key:amenity", "/img//logo@2x.png", "/@me/token", "me@a.example", "mailto:me@a.example", "63:@:home.@.64:@:", "basic training", "ring bearer pillow",
		"auth.example.com:443", "http://auth:8080/", "http://h:8080/@me", "http://[::1]:80/@me", "msauth://done", "Session::Store", "urn:ietf:params:oauth:grant-type:jwt-bearer", "at 10:05:03",
		`"the secret garden"`, "it's the key", "http://h/?monkey=1&bypass=2&zip_code=3&q=100%", `{"a":"b"}`, "station,code&code>5",
		"Mozilla/5.0 (X11; rv:109.0) (compatible; +http://a.example/bot; bot@a.example)",
	} {
		if got := m.inside(text); got != text {
			t.Errorf("%s gives %s", text, got)
		}
	}
	if got, want := m.inside("https://me:pw@h/?a=1&token=x&b=%2F%3Fkey%3Dy"), "https://***@h/?a=1&token=***&b=%2F%3Fkey%3D***"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}
