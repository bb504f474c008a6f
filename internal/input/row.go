package input

import "bytes"

// rowReader splits CSV and TSV rows. encoding/csv would not do: it allocates
// for each row, and it loses the row's own text, which is the record's value.
type rowReader struct {
	lines      *Lines
	separator  byte
	trimSpaces bool // the file has a space after each separator

	cells []span
	torn  bool // the text ended inside a quoted cell

	// singleUntil is the line that showed a quote to be stray. Rows before it
	// do not span lines, which keeps the time linear however many such quotes there are.
	singleUntil int64
}

// span is a cell's place in its row, inside any quotes.
type span struct {
	start, end int
	quoted     bool
}

// split finds the first want cells of the row that starts on the current line,
// and extends the line over quoted line breaks. A quote that is never properly
// closed leaves the row one line long: in TSV it is then plain text, while in
// CSV the cells from there on cannot be told apart and are left out.
//
// It returns false if a read error, the limit on length or the end of a growing file cuts the row short.
func (r *rowReader) split(want int) bool {
	r.cells = r.cells[:0]
	if bytes.IndexByte(r.lines.Bytes(), '"') < 0 {
		r.splitPlain(want)
		return true
	}
	first := r.lines.lineStart()
	if r.splitQuoted(want) {
		return true
	}
	if r.torn {
		if r.cells, r.torn = r.cells[:0], false; r.lines.Err() == nil {
			r.lines.back(first)
		}
		return false
	}
	if r.lines.Number() > first.Line+1 {
		r.singleUntil = r.lines.Number()
	}
	r.lines.back(first)
	r.lines.Scan()
	for len(r.cells) > 0 && r.cells[len(r.cells)-1].end > len(r.lines.Bytes()) {
		r.cells = r.cells[:len(r.cells)-1]
	}
	if r.separator == '\t' {
		r.cells = r.cells[:0]
		r.splitPlain(want)
	}
	return true
}

func (r *rowReader) splitPlain(want int) {
	row := r.lines.Bytes()
	for at := 0; at <= len(row) && len(r.cells) < want; {
		cell := r.plainCell(row, r.skipSpaces(row, at))
		r.cells = append(r.cells, cell)
		at = cell.end + 1
	}
}

func (r *rowReader) splitQuoted(want int) bool {
	row := r.lines.Bytes()
	for at := 0; at <= len(row); at++ {
		var cell span
		if at = r.skipSpaces(row, at); at < len(row) && row[at] == '"' {
			end, closed := r.closingQuote(at + 1)
			if !closed {
				return false
			}
			row, cell = r.lines.Bytes(), span{at + 1, end, true}
			for at = end + 1; at < len(row) && row[at] == ' '; {
				at++
			}
			if at < len(row) && row[at] != r.separator {
				return false
			}
		} else {
			cell = r.plainCell(row, at)
			at = cell.end
		}
		if len(r.cells) < want {
			r.cells = append(r.cells, cell)
		}
	}
	return true
}

func (r *rowReader) skipSpaces(row []byte, at int) int {
	for r.trimSpaces && at < len(row) && row[at] == ' ' {
		at++
	}
	return at
}

func (r *rowReader) plainCell(row []byte, at int) span {
	if i := bytes.IndexByte(row[at:], r.separator); i >= 0 {
		return span{start: at, end: at + i}
	}
	return span{start: at, end: len(row)}
}

func (r *rowReader) closingQuote(from int) (at int, found bool) {
	for {
		row := r.lines.Bytes()
		i := bytes.IndexByte(row[from:], '"')
		switch {
		case i < 0:
			if r.lines.Number() < r.singleUntil {
				return 0, false
			}
			if !r.lines.extend() {
				r.torn = r.lines.unfinished()
				return 0, false
			}
			from = len(row)
		case from+i+1 < len(row) && row[from+i+1] == '"':
			from += i + 2
		default:
			return from + i, true
		}
	}
}

// text returns a cell's content, in scratch if it differs from what is written.
// A quoted CRLF becomes LF, so that a key does not depend on how the file was saved.
func (r *rowReader) text(cell span, scratch *[]byte) []byte {
	raw := r.lines.Bytes()[cell.start:cell.end:cell.end]
	if !cell.quoted || bytes.IndexByte(raw, '"') < 0 && bytes.IndexByte(raw, '\r') < 0 {
		return raw
	}
	text := (*scratch)[:0]
	for i := 0; i < len(raw); i++ {
		if raw[i] == '"' || raw[i] == '\r' && i+1 < len(raw) && raw[i+1] == '\n' {
			i++
		}
		text = append(text, raw[i])
	}
	*scratch = text
	return text
}

// isEmpty reports a row of nothing but separators, as spreadsheets save an empty one.
func (r *rowReader) isEmpty(row []byte) bool {
	for _, c := range row {
		if c != r.separator && c != ' ' && c != '\t' {
			return false
		}
	}
	return true
}
