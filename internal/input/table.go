package input

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"unicode"
)

const (
	// headerRows is how far down a header is looked for.
	headerRows = 30
	// maxColumns is how many columns a key is looked for in.
	maxColumns = 1 << 16
)

// tableParser reads the rows below the header of a CSV or TSV file.
type tableParser struct {
	rows    rowReader
	columns []int // of the key's fields
	want    int   // cells up to the last of those
	scratch [][]byte
	joiner  keyJoiner

	// requests is nil unless the rows are read as requests. Then columns holds them all.
	requests *keyer
}

// heading is a row that may be the header.
type heading struct {
	names      []string
	filled     int // names that are not empty
	separator  byte
	trimSpaces bool
	line       int64
	numbered   bool // The table has no header, and the names are the columns' numbers.
	after      Position
}

func newTableParser(lines *Lines, format Format, config Config, notes *notes) (*tableParser, error) {
	p := &tableParser{rows: rowReader{lines: lines}, joiner: newKeyJoiner(config)}
	separator, fields := byte(','), config.KeyFields
	if format == FormatTSV {
		separator = '\t'
	}
	if config.asksForRequests() || config.Want == WantKeys && len(fields) == 0 {
		p.requests = new(newKeyer(config, notes))
		if fields = p.requests.chosen.names(); p.requests.target == partNone && !config.NoHeader {
			fields = append(fields, usualTarget(lines, separator)...)
		}
	}
	var rows []heading
	at := -1
	var err error
	lines.lookAhead(func(from Position) Position {
		if config.NoHeader {
			if rows = numberColumns(lines, separator); rows != nil {
				at = 0
			}
			return from
		}
		rows = readHeadings(lines, separator, fields)
		if at, err = findHeader(rows, fields); at >= 0 {
			return rows[at].after
		} else if err != nil {
			return from
		}
		return lines.here()
	})
	if at < 0 {
		return p, err
	}
	header := rows[at]
	for _, title := range rows[:at] {
		notes.skip(title.line)
	}
	if len(fields) == 0 && !config.NoHeader {
		notes.skip(header.line) // nothing confirms that it is a header
	}
	p.rows.separator, p.rows.trimSpaces = header.separator, header.trimSpaces
	if p.columns, err = header.columns(fields); err == nil && p.requests != nil {
		err = p.planRequests(header, format, config)
	}
	for _, column := range p.columns {
		p.want = max(p.want, column+1)
	}
	p.scratch = make([][]byte, len(p.columns))
	return p, err
}

// readHeadings returns the first rows that are not empty. Once one names the
// key's fields, it takes only what has already arrived.
func readHeadings(lines *Lines, separator byte, fields []string) (rows []heading) {
	named, reader := false, &rowReader{lines: lines}
	for len(rows) < headerRows && lines.here().Offset < sampleBytes && (!named || lines.ready()) && lines.Scan() {
		if named && bytes.Count(lines.Bytes(), []byte{'"'})%2 == 1 {
			break // the rest of this row may not have arrived
		}
		row := readHeading(reader, separator)
		if row.line > lines.Number() { // The row was put back, since its end has not been written yet.
			break
		}
		if row.filled > 0 {
			rows, named = append(rows, row), named || row.has(fields)
		}
	}
	return rows
}

// findHeader returns the index of the row that names the key's fields, or -1.
// A header is wider than the titles above it, which a row of data that happens
// to hold a field's name is not. Rows above a header are dropped, so any doubt is an error.
func findHeader(rows []heading, fields []string) (int, error) {
	if len(rows) == 0 {
		return -1, nil
	}
	if len(fields) == 0 {
		return firstUnlessTitle(rows)
	}
	at := slices.IndexFunc(rows, func(row heading) bool { return row.has(fields) })
	if at < 0 {
		_, err := widest(rows).columns(fields)
		if rows[0].isData() || allDigits([]byte(fields[0])) {
			err = fmt.Errorf("%w; if there is no header, give --no-header and name columns by their numbers", err)
		}
		return -1, err
	}
	if at > 0 && widest(rows[:at]).filled >= rows[at].filled {
		_, err := widest(rows[:at]).columns(fields)
		return -1, fmt.Errorf("%w (if line %d is the header, remove the lines above it)", err, rows[at].line)
	}
	for _, row := range rows[at+1:] {
		if row.filled > len(rows[at].names) && row.has(fields) {
			return -1, fmt.Errorf("cannot tell whether line %d or line %d is the header: remove any lines above it", rows[at].line, row.line)
		}
	}
	return at, nil
}

// firstUnlessTitle is findHeader with no names to go by. It refuses a first row
// that is far narrower than is usual below it: the real header would be sent as a record.
func firstUnlessTitle(rows []heading) (int, error) {
	width := len(rows[0].names)
	for rows[0].names[width-1] == "" { // spreadsheets pad a title with separators
		width--
	}
	if usual := slices.SortedFunc(slices.Values(rows), byFilled)[len(rows)/2].filled; usual >= 2*width {
		return -1, fmt.Errorf("line %d looks like a title, not the header of %d columns: "+
			"remove it, name a column with --key, or send every line with --format lines", rows[0].line, usual)
	}
	if rows[0].isData() {
		return -1, fmt.Errorf("line %d looks like data, not a header: give --no-header, or name a column of the header with --key", rows[0].line)
	}
	return 0, nil
}

func byFilled(a, b heading) int { return a.filled - b.filled }

func widest(rows []heading) heading { return slices.MaxFunc(rows, byFilled) }

// readHeading splits a row at the separator that it uses most, whatever the file's name says.
func readHeading(rows *rowReader, usual byte) heading {
	lines := rows.lines
	var counts [256]int
	quoted := false
	for _, c := range lines.Bytes() {
		if quoted = quoted != (c == '"'); !quoted {
			counts[c]++
		}
	}
	h := heading{separator: usual, line: lines.Number()}
	for _, other := range []byte(",;\t|") {
		if counts[other] > counts[h.separator] {
			h.separator = other
		}
	}
	spaced := bytes.Count(lines.Bytes(), []byte{h.separator, ' '})
	h.trimSpaces = spaced > 0 && spaced >= counts[h.separator]
	rows.separator, rows.trimSpaces = h.separator, h.trimSpaces
	rows.split(maxColumns)
	for _, cell := range rows.cells {
		name := strings.TrimSpace(string(rows.text(cell, new([]byte))))
		if h.names = append(h.names, name); name != "" {
			h.filled++
		}
	}
	if len(rows.cells) == 0 { // a stray quote: the line is not empty
		h.names, h.filled = []string{string(lines.Bytes())}, 1
	}
	h.after = lines.here()
	return h
}

func (h heading) has(fields []string) bool {
	return !slices.ContainsFunc(fields, func(field string) bool { return len(h.matches(field)) == 0 })
}

// matches returns the columns with exactly this name, or else those that differ
// only in letter case, spaces, hyphens and underscores.
func (h heading) matches(field string) []int {
	var exact, loose []int
	folded := foldName(field)
	for i, name := range h.names {
		if name == field {
			exact = append(exact, i)
		} else if folded != "" && foldName(name) == folded {
			loose = append(loose, i)
		}
	}
	if len(exact) > 0 {
		return exact
	}
	return loose
}

func foldName(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '_' || r == '-' {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

func (h heading) columns(fields []string) ([]int, error) {
	var columns []int
	for _, field := range fields {
		switch found := h.matches(field); len(found) {
		case 0:
			if h.numbered {
				return nil, fmt.Errorf("no column %q: by line %d, which must be data and no title, the columns are 1 to %d", field, h.line, len(h.names))
			}
			return nil, fmt.Errorf("no column %q; the header on line %d has %s", field, h.line, listNames(h.names))
		case 1:
			columns = append(columns, found[0])
		default:
			return nil, fmt.Errorf("columns %d and %d of the header on line %d both match %q: rename one", found[0]+1, found[1]+1, h.line, field)
		}
	}
	return columns, nil
}

func (p *tableParser) next(into *record) bool {
	lines := p.rows.lines
	for lines.Scan() {
		if p.rows.isEmpty(lines.Bytes()) {
			continue
		}
		into.line = lines.Number()
		if !p.rows.split(p.want) {
			return false
		}
		if p.requests != nil {
			if p.requests.deliver(into, p.readRequest(), lines.Bytes(), into.line) {
				return true
			}
			continue
		}
		into.key, into.value = nil, lines.Bytes()
		if p.want > 0 && len(p.rows.cells) == p.want {
			for i, column := range p.columns {
				p.joiner.parts[i] = p.rows.text(p.rows.cells[column], &p.scratch[i])
			}
			into.key = p.joiner.join()
		}
		return true
	}
	return false
}
