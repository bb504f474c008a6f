package recordjson

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/evenkeel/evenkeel"
)

func TestDecodeIsTheInverseOfAppend(t *testing.T) {
	field := rapid.OneOf(rapid.Just([]byte(nil)), rapid.SliceOf(rapid.Byte()), rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) }))
	header := rapid.Custom(func(t *rapid.T) evenkeel.Header {
		return evenkeel.Header{Key: string(field.Draw(t, "name")), Value: field.Draw(t, "value")}
	})
	var d Decoder
	rapid.Check(t, func(t *rapid.T) {
		want := evenkeel.Message{
			Topic: rapid.String().Draw(t, "topic"), Partition: rapid.Int32Min(0).Draw(t, "partition"),
			Offset: rapid.Int64Min(-1).Draw(t, "offset"), Time: time.UnixMilli(rapid.Int64Min(-1).Draw(t, "time")),
			Key: field.Draw(t, "key"), Value: field.Draw(t, "value"), Headers: rapid.SliceOf(header).Draw(t, "headers"),
		}
		got, err := d.Decode(Append(nil, want))
		if len(got.Headers)+len(want.Headers) == 0 {
			got.Headers = want.Headers
		}
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %#v, %v; want %#v", got, err, want)
		}
	})
}

func TestDecodeReadsWhatOtherProgramsWrite(t *testing.T) {
	got, err := new(Decoder).Decode([]byte(` { "value" : "\/\b\f\r\u00E9\ud83d\ude00" , "headers":null, "partition":2.0, "\u006bey": {"base64": ""} } `))
	want := evenkeel.Message{Partition: 2, Offset: -1, Key: []byte{}, Value: []byte("/\b\f\ré😀")}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v", got, err)
	}
}

func TestDecodeRefusesWhatItWouldHaveToGuess(t *testing.T) {
	for line, want := range map[string]string{
		`{"id":7}`:                               `unknown member "id"`,
		`{"key":"k"}`:                            `"value" is missing`,
		`{"value":"a","value":"b"}`:              "comes twice",
		`{"value":{"id":7}}`:                     "tojson",
		`{"value":{}}`:                           "tojson",
		`{"value":7}`:                            "tojson",
		`{"value":{"base64":"!"}}`:               "illegal base64",
		`{"value":"\ud83d"}`:                     "no character",
		`{"value":"\x41"}`:                       "no character",
		"{\"value\":\"\xe9\"}":                   "not UTF-8",
		`{"value":"a"}{"value":"b"}`:             "the end of the line",
		`{"value":"a",}`:                         "want a string",
		`[{"value":"a"}]`:                        "is an array",
		`{`:                                      "jq -c",
		`{"value":{"base64":"QQ`:                 "jq -c",
		`{"value":"a","timestamp":1.5}`:          "whole number",
		`{"value":"a","partition":2147483648}`:   "whole number",
		`{"value":"a","headers":{"a":"b"}}`:      "a list such as",
		`{"value":"a","headers":[{"value":""}]}`: `needs a "key"`,
	} {
		if _, err := new(Decoder).Decode([]byte(line)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func FuzzDecodeAgreesWithEncodingJSON(f *testing.F) {
	f.Add([]byte(`{"topic":"t","key":null,"value":"a\"\u00e9\ud83d\ude00","headers":[{"key":"h","value":{"base64":"/w=="}}]}`))
	f.Fuzz(func(t *testing.T, line []byte) {
		var theirs struct{ Value string }
		ours, err := new(Decoder).Decode(line)
		if err == nil && json.Unmarshal(line, &theirs) == nil && string(ours.Value) != theirs.Value {
			t.Errorf("got %q, want %q", ours.Value, theirs.Value)
		}
	})
}

func BenchmarkRecordJSON(b *testing.B) {
	m := evenkeel.Message{Topic: "orders", Time: time.Now(), Key: []byte("customer-17"), Value: []byte(strings.Repeat(`{"item":"a long name","n":12}`, 4))}
	line := Append(nil, m)
	b.Run("Append", func(b *testing.B) {
		for b.Loop() {
			line = Append(line[:0], m)
		}
	})
	b.Run("Decode", func(b *testing.B) {
		var d Decoder
		for b.Loop() {
			if _, err := d.Decode(line); err != nil {
				b.Fatal(err)
			}
		}
	})
}
