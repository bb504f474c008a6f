// Package clientprops turns Kafka client properties, under Java's or
// librdkafka's names, into evenkeel's configs.
//
// Load reads a file. File.Clients says what each client that is made from it
// would be given, in each Spring profile or MirrorMaker flow; doctor judges
// those. File.Choose reduces them to the one set of properties that -F needs.
//
// Each role (connection, producer, consumer) has a table of settings. A
// property of another role is skipped, so that one file serves them all. Any
// other that no table takes is a warning, or an error if it bears on security
// or durability. No message quotes a value that could be a secret.
package clientprops

import (
	"maps"
	"slices"
	"strings"
)

// Properties are names and values in the order given. The zero value is empty.
type Properties struct {
	names  []string
	values map[string]string
	rank   map[string]int // of a name's last setting: the later of two aliases wins
	sets   int
}

// Set adds a property or replaces it. Like Kafka, it trims the value.
func (p *Properties) Set(name, value string) {
	p.setExactly(strings.TrimSpace(name), strings.TrimSpace(value))
}

func (p *Properties) setExactly(name, value string) {
	if p.values == nil {
		p.values, p.rank = make(map[string]string), make(map[string]int)
	}
	if p.rank[name] == 0 {
		p.names = append(p.names, name)
	}
	p.sets++
	p.values[name], p.rank[name] = value, p.sets
}

// Names lists the properties in the order that they first appeared.
func (p *Properties) Names() []string { return slices.Clone(p.names) }

// merge sets another's properties, and keeps their order among aliases.
func (p *Properties) merge(other *Properties) {
	for _, name := range slices.Concat(other.names, other.byRank()) {
		p.setExactly(name, other.values[name])
	}
}

// byRank lists the names in the order of their last settings.
func (p *Properties) byRank() []string {
	return slices.SortedFunc(maps.Keys(p.values), func(a, b string) int { return p.rank[a] - p.rank[b] })
}

// Lookup finds the property, of several names for one thing, that was set last.
func (p *Properties) Lookup(aliases ...string) (name, value string, ok bool) {
	latest := 0
	for _, alias := range aliases {
		if p.rank[alias] > latest {
			name, value, latest = alias, p.values[alias], p.rank[alias]
		}
	}
	return name, value, latest > 0
}

// Get is the value that Lookup finds, or empty.
func (p *Properties) Get(aliases ...string) string {
	_, value, _ := p.Lookup(aliases...)
	return value
}

// Brokers lists the addresses to start from. Both Java and librdkafka allow a
// listener's name before an address, and neither takes the protocol from it.
func (p *Properties) Brokers() []string {
	brokers := list(p.Get(brokerNames...))
	for i, broker := range brokers {
		if _, address, ok := strings.Cut(broker, "://"); ok {
			broker = address
		}
		brokers[i] = strings.TrimRight(broker, "/") // as a URL is often written
	}
	return brokers
}

func list(value string) []string {
	return strings.Fields(strings.ReplaceAll(value, ",", " "))
}
