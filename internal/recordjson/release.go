package recordjson

import (
	"encoding/base64"
	"unicode/utf8"

	"github.com/evenkeel/evenkeel"
)

// ListedKey has bytes that are not UTF-8 in the base64 fields, since JSON would damage them.
type ListedKey struct {
	Key           *string `json:"key,omitempty"`
	KeyBase64     string  `json:"key_base64,omitempty"`
	State         string  `json:"state"`
	Payload       *string `json:"payload,omitempty"`
	PayloadBase64 string  `json:"payload_base64,omitempty"`
}

func TextOrBase64(data []byte) (text *string, encoded string) {
	if utf8.Valid(data) {
		return new(string(data)), ""
	}
	return nil, base64.StdEncoding.EncodeToString(data)
}

func ReleaseState(r evenkeel.Release) string {
	if r.Pinned {
		return "pinned"
	}
	return "released"
}
