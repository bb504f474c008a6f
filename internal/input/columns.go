package input

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// numberColumns stands in for the header of a table that has none. It is nil for an empty table.
func numberColumns(lines *Lines, separator byte) []heading {
	rows := &rowReader{lines: lines}
	for lines.Scan() {
		h := readHeading(rows, separator)
		if h.line > lines.Number() {
			break
		}
		if h.numbered = true; h.filled > 0 {
			for i := range h.names {
				h.names[i] = strconv.Itoa(i + 1)
			}
			return []heading{h}
		}
	}
	return nil
}

// isData reports a row that plainly is no header, because it holds an address, a URL or a moment.
// Numbers and dates prove nothing: a table may have a column for each year or day.
func (h heading) isData() bool {
	return slices.ContainsFunc(h.names, func(name string) bool {
		text := []byte(name)
		return isAddress(text) || hasPrefix(text, "/") || hasPrefix(text, "http://") || hasPrefix(text, "https://") ||
			startsWithTimestamp([]byte(strings.Replace(name, " ", "T", 1)))
	})
}

// usualTarget is the name of the column that holds the URL, if one of the first rows has such a name.
func usualTarget(lines *Lines, separator byte) (name []string) {
	usual := strings.Fields(strings.Join([]string{usualNames[partURL], usualNames[partPath], usualNames[partRequest]}, " "))
	lines.lookAhead(func(from Position) Position {
		rows := &rowReader{lines: lines}
		for n := 0; name == nil && n < headerRows && lines.Scan(); n++ {
			h := readHeading(rows, separator)
			if i := slices.IndexFunc(usual, func(name string) bool { return len(h.matches(name)) > 0 }); i >= 0 {
				name = usual[i : i+1]
			}
		}
		return from
	})
	return name
}

// planRequests reads the rows as requests, by the names of the columns.
func (p *tableParser) planRequests(header heading, format Format, config Config) error {
	folded := make([]string, len(header.names))
	for i, name := range header.names {
		folded[i] = foldName(name)
	}
	k := p.requests
	k.makeRoom(len(folded))
	k.values, k.source, k.rows = k.textual, fromCells, true
	k.plan = newPlan(&layout{name: strings.ToUpper(string(format)) + " table of requests"}, k.chosen, func(name string) int {
		if i := slices.Index(header.names, name); i >= 0 {
			return i
		}
		return slices.Index(folded, foldName(name))
	})
	switch {
	case !config.asksForRequests() && (!k.plan.hasTarget() || len(k.plan.slots[partMethod]) == 0):
		return fmt.Errorf("it has %w: name their column with --key; the columns are %s", ErrNoKeys, listNames(header.names))
	case !k.plan.hasTarget():
		return fmt.Errorf("no column is known to hold the URL: name it with --field url=COLUMN; the columns are %s", listNames(header.names))
	}
	p.columns = make([]int, len(folded))
	for i := range p.columns {
		p.columns[i] = i
	}
	return nil
}

func (p *tableParser) readRequest() finding {
	values := p.requests.values[:p.want]
	clear(values[len(p.rows.cells):])
	for i, cell := range p.rows.cells {
		values[i] = p.rows.text(cell, &p.scratch[i])
	}
	return p.requests.readValues()
}
