package clientprops

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Choose returns the one set of properties that a command runs with, and
// warnings about the file. The overrides outrank the file, and their
// spring.profiles.active picks a profile. Without that, all profiles must agree:
// the file's own choice is usually the developer's, and a deployment replaces it.
func (f *File) Choose(overrides *Properties) (*Properties, []string, error) {
	if !f.spring {
		p, err := f.choosePlain(f.merged(), overrides)
		return p, nil, err
	}
	var chosen []string
	rest := new(Properties)
	for _, name := range overrides.byRank() {
		if name == activeName {
			chosen = list(cmp.Or(overrides.values[name], "default"))
		} else {
			rest.Set(name, overrides.values[name])
		}
	}
	variants, err := f.variants(chosen)
	if err != nil {
		return nil, nil, err
	}
	var first Client
	for i, v := range variants {
		c, err := f.sharedClient(v, rest)
		if i == 0 {
			first = c
		}
		if name := difference(first.Values, c.Values); name != "" {
			return nil, nil, fmt.Errorf("%s: %s differs between %s and %s: choose with -X %s=NAME, from %s",
				f.Path, name, variants[0], v, activeName, strings.Join(profileNames(variants), ", "))
		}
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", f.Path, err)
		}
	}
	p := new(Properties)
	for _, name := range sortedKeys(first.Values) {
		p.Set(name, first.Values[name].Text)
	}
	p.merge(rest)
	return p, first.Unread, f.checkValues(first.Values, rest)
}

func (f *File) choosePlain(p, overrides *Properties) (*Properties, error) {
	if p.isMirrorMakers() {
		return nil, errors.New(f.Path + " is MirrorMaker's, and describes several clusters: give a file for one of them")
	}
	// YAML can have any text for a name, and names are printed.
	if slices.ContainsFunc(p.names, func(name string) bool { return !propertyName.MatchString(name) }) {
		return nil, errors.New(f.Path + " has a name that is not a Kafka property")
	}
	err := f.checkValues(p.under(""), overrides)
	p.merge(overrides)
	return p, err
}

// checkValues refuses the values that a command would use but cannot know.
func (f *File) checkValues(values map[string]Value, overrides *Properties) error {
	var problems []error
	for _, name := range slices.Concat(connectionNames(), namesOf(producerSettings), namesOf(consumerSettings), memoryNames, retryNames) {
		v := values[name]
		_, _, replaced := overrides.Lookup(name)
		switch {
		case replaced || slices.Contains(brokerNames, name) && overrides.Get(brokerNames...) != "":
		case name == "group.id": // Commands do not join a file's group.
		case v.Placeholder != "" && f.spring:
			problems = append(problems, fmt.Errorf("%s: %s has the unresolved placeholder %s: set it in the environment, or give -X %s=VALUE",
				f.Path, v.Spelling, v.Placeholder, name))
		case v.Placeholder != "":
			problems = append(problems, fmt.Errorf("%s: %s has the unresolved placeholder %s: fill it in, or give -X %[2]s=VALUE", f.Path, name, v.Placeholder))
		case strings.HasSuffix(name, ".location") && strings.HasPrefix(v.Text, "classpath:"):
			problems = append(problems, fmt.Errorf("%s: %s is on the application's class path: give -X %s=PATH", f.Path, v.Spelling, name))
		}
		delete(values, name) // Some names are in several lists.
	}
	return errors.Join(problems...)
}

// securityName matches the names whose loss could mean plain text.
var securityName = regexp.MustCompile(`(?i)kafka\.((producer|consumer)\.)?(ssl|sasl|security|jaas)`)

// sharedClient merges a Spring application's producer and consumer, because one
// command may be both. It leaves out what the overrides replace.
func (f *File) sharedClient(v variant, overrides *Properties) (Client, error) {
	replaced := func(name string, _ Value) bool { return overrides.rank[name] > 0 }
	// Kafka's own names in such a file are for the application's code to pass on.
	shared := Client{Values: v.values.plain().under(""), Unread: v.values.unreadSources()}
	maps.DeleteFunc(shared.Values, replaced)
	if !f.springKafka {
		return shared, nil
	}
	known := slices.Concat(connectionNames(), producerNames, consumerNames)
	maps.DeleteFunc(shared.Values, func(name string, _ Value) bool { return !slices.Contains(known, name) })
	var described []map[string]Value
	for _, role := range []Role{ConsumerRole, ProducerRole} {
		c := springClient(v.values, role)
		maps.DeleteFunc(c.Values, replaced)
		for name, value := range c.Values {
			if meansAnything(name, role) {
				shared.Values[name] = value
			}
		}
		if v.values.has(springKafka + string(role) + ".") {
			described = append(described, connectionOf(c.Values))
		}
		shared.Unbound = append(shared.Unbound, c.Unbound...)
	}
	if len(described) > 0 {
		maps.Copy(shared.Values, described[0])
		if name := difference(described[0], described[len(described)-1]); name != "" {
			return shared, fmt.Errorf("the producer and the consumer differ in %s: give -X %[1]s=VALUE", name)
		}
	}
	const protocol = "security.protocol"
	if i := slices.IndexFunc(shared.Unbound, securityName.MatchString); i >= 0 && shared.Values[protocol] == (Value{}) && overrides.Get(protocol) == "" {
		return shared, fmt.Errorf("%s is not a name that Spring Boot gives to its clients, and %s is not set: give -X %[2]s=VALUE", shared.Unbound[i], protocol)
	}
	return shared, nil
}

// meansAnything reports whether a role's own value of a property means anything to that role.
func meansAnything(name string, role Role) bool {
	if role == ProducerRole {
		return name == "client.rack" || !slices.Contains(consumerNames, name)
	}
	return name == "client.rack" || !slices.Contains(producerNames, name) && !slices.Contains(namesOf(producerSettings), name)
}

func connectionOf(values map[string]Value) map[string]Value {
	connection := make(map[string]Value)
	for _, name := range connectionNames() {
		if value, ok := values[name]; ok && name != "client.id" {
			connection[name] = value
		}
	}
	return connection
}

// difference is the first name that two sets of values disagree on.
func difference(a, b map[string]Value) string {
	for _, name := range append(sortedKeys(a), sortedKeys(b)...) {
		x, inA := a[name]
		y, inB := b[name]
		if inA != inB || x.Text != y.Text || x.Placeholder != y.Placeholder {
			return name
		}
	}
	return ""
}

func profileNames(variants []variant) (names []string) {
	for _, v := range variants {
		names = append(names, v.profiles...)
		if len(v.profiles) == 0 {
			names = append(names, "default")
		}
	}
	return unique(names)
}

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
