// Package recordjson is the one JSON form of a record, which loses nothing, and
// the one encoder of JSON strings.
package recordjson

import (
	"encoding/base64"
	"strconv"
	"unicode/utf8"

	"github.com/evenkeel/evenkeel"
)

// Append appends a record as one line. It does without encoding/json, which
// would replace bytes that are not UTF-8 and let some of a terminal's control
// characters through.
func Append(line []byte, m evenkeel.Message) []byte {
	return append(appendMembers(line, &m), "}\n"...)
}

// AppendPushed appends a record as a service gets it: with its attempt and,
// unless that is nil, the payload of its released key. It ends no line.
func AppendPushed(line []byte, m evenkeel.Message, released []byte) []byte {
	line = strconv.AppendInt(append(appendMembers(line, &m), `,"attempt":`...), int64(m.Attempt), 10)
	if released != nil {
		line = AppendBytes(append(line, `,"released":`...), released)
	}
	return append(line, '}')
}

func appendMembers(line []byte, m *evenkeel.Message) []byte {
	line = AppendString(append(line, `{"topic":`...), m.Topic)
	line = strconv.AppendInt(append(line, `,"partition":`...), int64(m.Partition), 10)
	line = strconv.AppendInt(append(line, `,"offset":`...), m.Offset, 10)
	line = strconv.AppendInt(append(line, `,"timestamp":`...), m.Time.UnixMilli(), 10)
	line = AppendBytes(append(line, `,"key":`...), m.Key)
	line = AppendBytes(append(line, `,"value":`...), m.Value)
	line = append(line, `,"headers":[`...)
	for i, header := range m.Headers {
		if i > 0 {
			line = append(line, ',')
		}
		line = AppendBytes(append(line, `{"key":`...), []byte(header.Key))
		line = append(AppendBytes(append(line, `,"value":`...), header.Value), '}')
	}
	return append(line, ']')
}

// AppendBytes gives null, a string, or {"base64":...} if it is not UTF-8.
func AppendBytes(line, text []byte) []byte {
	switch {
	case text == nil:
		return append(line, "null"...)
	case !utf8.Valid(text):
		return append(base64.StdEncoding.AppendEncode(append(line, `{"base64":"`...), text), `"}`...)
	}
	return AppendString(line, text)
}
