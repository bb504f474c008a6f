package input

import (
	"bytes"
	"slices"
	"strings"
)

const fieldsDirective = "#Fields:"

// declaration is a #Fields line of the W3C's extended format, which IIS and CloudFront write.
type declaration struct {
	names  []string
	plan   *plan
	forKey int // how many of the values the key needs
	status int // its slot, or -1
}

func (p *RequestParser) readDirective(line []byte) finding {
	if hasPrefix(line, fieldsDirective) {
		p.declare(line)
		return foundDirective
	}
	for _, name := range [...]string{"#Version:", "#Software:", "#Date:", "#Start-Date:", "#End-Date:", "#Remark:"} {
		if hasPrefix(line, name) {
			return foundDirective
		}
	}
	return foundOther
}

func (p *RequestParser) declare(line []byte) {
	names := strings.Fields(string(line[len(fieldsDirective):min(len(line), maxColumns)]))
	if p.declared != nil && slices.Equal(names, p.declared.names) {
		return
	}
	d := &declaration{names: names, plan: namedPlan("W3C log", p.chosen, func(name string) int {
		return slices.IndexFunc(names, func(declared string) bool { return strings.EqualFold(declared, name) })
	})}
	d.status = d.plan.find("sc-status")
	slots := &d.plan.slots
	d.forKey = 1 + slices.Max(slices.Concat(slots[partURL], slots[partPath], slots[partRequest], slots[partHost], slots[partHeaders], []int{d.status}))
	p.makeRoom(len(names))
	p.declared = d
}

// matchDeclared takes only a line with as many values as there are names. In any other, they may have shifted.
func (p *RequestParser) matchDeclared(line []byte) bool {
	d, separator := p.declared, []byte{' '}
	if bytes.IndexByte(line, '\t') >= 0 {
		separator[0] = '\t'
	}
	values := p.textual[:len(d.names)]
	if bytes.IndexByte(line, '"') < 0 && bytes.Count(line, separator) == len(values)-1 {
		if p.keyOnly {
			values = values[:d.forKey]
		}
		for i, from := 0, 0; i < len(values); i++ {
			end := nextByte(line, from, separator[0])
			values[i], from = line[from:end:end], end+1
		}
	} else if !splitLoosely(line, separator[0], values) {
		return false
	}
	p.plan, p.values, p.source = d.plan, p.textual, fromCells
	return (d.status < 0 || number.allows(values[d.status])) && p.locate()
}

// splitLoosely allows runs of separators, and quotes around a value, inside which a quote is doubled.
func splitLoosely(line []byte, separator byte, values [][]byte) bool {
	count := 0
	for at := 0; at < len(line); at++ {
		if line[at] == separator || line[at] == ' ' {
			continue
		}
		if count == len(values) {
			return false
		}
		end := nextByte(line, at, separator)
		values[count] = line[at:end:end]
		if line[at] == '"' {
			for quote := nextByte(line, at+1, '"'); quote < len(line); quote = nextByte(line, quote+2, '"') {
				if quote+1 == len(line) || line[quote+1] == separator {
					values[count], end = line[at+1:quote:quote], quote+1
					break
				}
				if line[quote+1] != '"' {
					break
				}
			}
		}
		count, at = count+1, end
	}
	return count == len(values)
}
