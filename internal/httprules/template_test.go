package httprules

import (
	"strings"
	"testing"
)

// Keys and their rules are stored: a change to these needs a new version.
func TestTemplatesAreAsDocumented(t *testing.T) {
	wantTemplate := func(path, want string, wantIDs ...string) {
		t.Helper()
		key, ids := appendTemplate(nil, nil, path)
		var got []string
		for _, id := range ids {
			got = append(got, id.name+"="+id.value)
		}
		if string(key) != want || strings.Join(got, " ") != strings.Join(wantIDs, " ") {
			t.Errorf("%s gives %s with %q, want %s with %q", path, key, got, want, wantIDs)
		}
	}
	for id := range strings.FieldsSeq("0 42 -7 007 123e4567-e89b-12d3-a456-426614174000 507f1f77bcf86cd799439011 01ARZ3NDEKTSV4RRFFQ69G5FAV a1b2c3d " +
		"cus_NffrFeUfNV2Hib cus_NffrFeUfNVxHib ORD-1234 user123 B0CX 2024-05-12 2024-05-12T10:00:00Z 1.2.3 192.0.2.1 rails-7.1.0 my-post-2024 " +
		"ann@example.com urn:isbn:0451450523 v123456 *** {id}") {
		wantTemplate("/a/"+id+"/b", "/a/{id}/b", "id="+id)
	}
	for name := range strings.FieldsSeq("orders v2 V1.1 v1beta2 oauth2 oauth2-callback s3 2fa i18n base64 getUserByID index.html .env .well-known " +
		"logo@2x.png alice caf%C3%A9 two%20words sessions:list cart;jsessionid=*** font.woff2 . ..") {
		wantTemplate("/a/"+name, "/a/"+name)
	}
	wantTemplate("/users/7/orders/8/", "/users/{id}/orders/{id2}/", "id=7", "id2=8")
	wantTemplate("/a/7.json/8:cancel/b-1.0.tar.gz/ann%40example.com", "/a/{id}.json/{id2}:cancel/{id3}.tar.gz/{id4}", "id=7", "id2=8", "id3=b-1.0", "id4=ann@example.com")
	wantTemplate("example.com:443", "example.com:443")
	wantTemplate("//", "//")
}
