package audit

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/evenkeel/evenkeel/internal/clientprops"
)

// settings reads one subject's values. One that is missing or malformed becomes
// an unknown finding, which does not quote it: files hold secrets too.
type settings struct {
	*findings
	values map[string]string

	// fromFile means that a missing value has its default. A live broker
	// reports defaults too, so there a missing value is unknown.
	fromFile bool

	client clientprops.Client // for a file
}

// assign is a line for the file, with the prefix that its framework needs.
func (s settings) assign(name, value string) string {
	return cmp.Or(s.client.Values[name].Spelling, s.client.Prefix+name) + "=" + value
}

// name is the first of the aliases that is set, or else the first.
func (s settings) name(aliases ...string) string {
	for _, alias := range aliases {
		if s.has(alias) {
			return alias
		}
	}
	return aliases[0]
}

func (s settings) has(name string) bool {
	_, ok := s.values[name]
	return ok
}

// seen is the detail of a finding about a value that has been parsed.
func (s settings) seen(name string, fallback any) string {
	if s.has(name) {
		return name + "=" + s.values[name]
	}
	if value, ok := s.client.Defaults[name]; ok {
		return name + " is not set, and " + s.client.Framework + " makes it " + value
	}
	return name + " is not set, and defaults to " + fmt.Sprint(fallback)
}

func (s settings) number(name string, fallback int) (int, bool) {
	return read(s, name, fallback, "a whole number", func(value string) (int, bool) {
		n, err := strconv.Atoi(value)
		return n, err == nil && n >= 0
	})
}

func (s settings) flag(name string, fallback bool) (value, ok bool) {
	return read(s, name, fallback, "true or false", func(value string) (bool, bool) {
		on := strings.EqualFold(value, "true")
		return on, on || strings.EqualFold(value, "false")
	})
}

// unresolved adds a finding if a value has a placeholder.
func (s settings) unresolved(name string) bool {
	value := s.client.Values[name]
	if value.Placeholder != "" {
		s.add(unreadSettings, value.Spelling+" has the unresolved placeholder "+value.Placeholder,
			"check the file with its placeholders filled in; a Spring file takes them from the environment")
	}
	return value.Placeholder != ""
}

func read[T any](s settings, name string, fallback T, want string, parse func(string) (T, bool)) (T, bool) {
	if !s.has(name) {
		if value, ok := s.client.Defaults[name]; ok {
			return parse(value)
		}
		if !s.fromFile {
			s.add(unreadSettings, name+": "+cause(nil), "give its file to: evenkeel doctor --server-config FILE")
		}
		return fallback, s.fromFile
	}
	if s.unresolved(name) {
		return fallback, false
	}
	value, ok := parse(s.values[name])
	if !ok {
		s.add(unreadSettings, name+" is not "+want, "set "+name+" to "+want+", with no quotes or comment")
	}
	return value, ok
}
