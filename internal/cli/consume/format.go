package consume

import (
	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
)

type textFormat struct {
	delimiter          string // empty to leave the key out
	showNull, terminal bool
}

func (f textFormat) append(line []byte, m evenkeel.Message) []byte {
	if f.delimiter != "" {
		line = append(f.appendField(line, m.Key), f.delimiter...)
	}
	return append(f.appendField(line, m.Value), '\n')
}

func (f textFormat) appendField(line, field []byte) []byte {
	switch {
	case field == nil && f.showNull:
		return append(line, "NULL"...)
	case f.terminal:
		return append(line, term.Printable(string(field))...)
	}
	return append(line, field...)
}
