package consume

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
)

// templateTokens are the letters that may follow a %, as in kcat.
const templateTokens = "sSRkKThtpo"

// template is the format that -f gives.
type template struct {
	parts  []templatePart
	fields textFormat
}

// templatePart is some text and then a token, or zero for none.
type templatePart struct {
	text  string
	token byte
}

func parseTemplate(format string) ([]templatePart, error) {
	var parts []templatePart
	for {
		text, rest, found := strings.Cut(format, "%")
		part := templatePart{text: flags.UnescapeDelimiter(text)}
		switch {
		case !found:
			return append(parts, part), nil
		case rest == "":
			return nil, errors.New("it ends in %; write %% for a percent sign")
		case rest[0] == '%':
			part.text += "%"
		case strings.IndexByte(templateTokens, rest[0]) >= 0:
			part.token = rest[0]
		default:
			return nil, fmt.Errorf("%%%.1s is unknown: use %%s %%S %%R %%k %%K %%T %%h %%t %%p %%o or %%%%", rest)
		}
		parts, format = append(parts, part), rest[1:]
	}
}

func (t template) append(line []byte, m evenkeel.Message) []byte {
	for _, part := range t.parts {
		line = append(line, part.text...)
		switch part.token {
		case 's':
			line = t.fields.appendField(line, m.Value)
		case 'S':
			line = strconv.AppendInt(line, lengthOf(m.Value), 10)
		case 'R':
			line = t.fields.appendField(line, binary.BigEndian.AppendUint32(nil, uint32(lengthOf(m.Value))))
		case 'k':
			line = t.fields.appendField(line, m.Key)
		case 'K':
			line = strconv.AppendInt(line, lengthOf(m.Key), 10)
		case 'T':
			line = strconv.AppendInt(line, m.Time.UnixMilli(), 10)
		case 'h':
			line = t.appendHeaders(line, m.Headers)
		case 't':
			line = append(line, m.Topic...)
		case 'p':
			line = strconv.AppendInt(line, int64(m.Partition), 10)
		case 'o':
			line = strconv.AppendInt(line, m.Offset, 10)
		}
	}
	return line
}

func (t template) appendHeaders(line []byte, headers []evenkeel.Header) []byte {
	fields := t.fields
	fields.showNull = true // kcat does so with or without -Z.
	for i, header := range headers {
		if i > 0 {
			line = append(line, ',')
		}
		line = append(t.fields.appendField(line, []byte(header.Key)), '=')
		line = fields.appendField(line, header.Value)
	}
	return line
}

func lengthOf(field []byte) int64 {
	if field == nil {
		return -1
	}
	return int64(len(field))
}
