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

// activeName chooses profiles, in a file or with -X.
const activeName = "spring.profiles.active"

// A variant is a Spring file as it stands under some profiles.
type variant struct {
	profiles []string // as chosen, before groups and includes add more
	values   environment
}

func (v variant) String() string {
	if len(v.profiles) == 0 {
		return "no profile"
	}
	return "profile " + strings.Join(v.profiles, ",")
}

// A layer is a document with its relaxed names, and the profiles that it needs.
type layer struct {
	*document
	values    environment
	condition []string // the tokens of a profile expression; empty means always
}

var (
	conditionToken = regexp.MustCompile(`[()&|!]|[^()&|!\s]+`)
	profileName    = regexp.MustCompile(`^[\pL\pN][\pL\pN_.+@-]*$`)
)

// maxConditionNames bounds the search for profiles that meet a condition.
const maxConditionNames = 12

func newLayer(d *document) (layer, error) {
	l := layer{document: d, values: relaxed(&d.Properties)}
	// A cloud platform counts as one more profile, which has its name.
	for _, text := range []string{d.profile, l.values.text("spring.config.activate.onprofile"),
		l.values.text("spring.profiles"), l.values.text("spring.config.activate.oncloudplatform")} {
		if text == "" {
			continue
		}
		if len(l.condition) > 0 {
			l.condition = append(l.condition, "&")
		}
		l.condition = append(l.condition, conditionToken.FindAllString("(("+strings.ReplaceAll(text, ",", ")|(")+"))", 200)...)
	}
	if len(l.condition) > 0 {
		if _, rest, ok := evaluate(l.condition, nil); !ok || len(rest) > 0 || len(l.names()) > maxConditionNames {
			return l, fmt.Errorf("a document's profiles cannot be read: want up to %d names, with !, &, | and brackets", maxConditionNames)
		}
	}
	return l, nil
}

// names lists the profiles that the condition mentions.
func (l layer) names() []string {
	return unique(slices.DeleteFunc(slices.Clone(l.condition), func(token string) bool { return !profileName.MatchString(token) }))
}

func (l layer) applies(active []string) bool {
	holds, _, _ := evaluate(l.condition, active)
	return holds || len(l.condition) == 0
}

// evaluate reads one expression. Like Spring, it refuses & and | side by side.
func evaluate(tokens, active []string) (holds bool, rest []string, ok bool) {
	holds, rest, ok = operand(tokens, active)
	if !ok || len(rest) == 0 || rest[0] != "&" && rest[0] != "|" {
		return holds, rest, ok
	}
	for operator := rest[0]; ok && len(rest) > 0 && rest[0] == operator; {
		var next bool
		next, rest, ok = operand(rest[1:], active)
		holds = holds && next || operator == "|" && (holds || next)
	}
	return holds, rest, ok
}

func operand(tokens, active []string) (holds bool, rest []string, ok bool) {
	switch {
	case len(tokens) == 0:
		return false, nil, false
	case tokens[0] == "!":
		holds, rest, ok = operand(tokens[1:], active)
		return !holds, rest, ok
	case tokens[0] == "(":
		if holds, rest, ok = evaluate(tokens[1:], active); !ok || len(rest) == 0 || rest[0] != ")" {
			return false, nil, false
		}
		return holds, rest[1:], true
	}
	return slices.Contains(active, tokens[0]), tokens[1:], profileName.MatchString(tokens[0])
}

// layers are a Spring file's documents, in order.
type layers []layer

func (f *File) layers() (all layers, err error) {
	for _, d := range f.documents {
		l, err := newLayer(d)
		if err != nil {
			return nil, err
		}
		all = append(all, l)
	}
	return all, nil
}

// maxWork bounds the profiles times the work of each, and so the time that any file takes.
const maxWork = 300_000

// work counts the values, and for those with placeholders the others that they may bring in.
func (all layers) work() (values int) {
	for _, l := range all {
		for key, e := range l.values {
			if values++; strings.HasPrefix(key, "spring.") && strings.Contains(e.value, "${") {
				values += maxExpansions
			}
		}
	}
	return values
}

// variants works out the chosen profiles or, without a choice, every way to run
// the file that choices lists.
func (f *File) variants(chosen []string) (variants []variant, err error) {
	all, err := f.layers()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Path, err)
	}
	choices := all.choices(list(f.profile))
	if len(choices) > maxDocuments || len(choices)*all.work() > maxWork {
		return nil, fmt.Errorf("%s is too large: the limits are %d profiles, and %d values in all of them together", f.Path, maxDocuments, maxWork)
	}
	if chosen != nil {
		known := unique(append(slices.Concat(choices...), "default"))
		for _, name := range chosen {
			if !slices.Contains(known, name) && !slices.ContainsFunc(all, func(l layer) bool { return slices.Contains(l.names(), name) }) {
				return nil, fmt.Errorf("%s has no profile %q; it has %s", f.Path, name, strings.Join(known, ", "))
			}
		}
		choices = [][]string{unique(append(list(f.profile), chosen...))}
	}
	for _, profiles := range choices {
		v := variant{profiles: profiles, values: environment{}}
		for _, l := range all.active(profiles) {
			err = cmp.Or(err, l.err)
			maps.Copy(v.values, l.values)
		}
		if len(v.values) > 0 {
			variants = append(variants, v)
		}
	}
	if err == nil && len(variants) == 0 {
		err = errors.New(f.Path + ": no document applies to these profiles")
	}
	return variants, err
}

// choices lists the sets of profiles worth judging: none, the file's own choice,
// each profile and group alone, and a set for each document that those leave out.
// All of them have the fixed profile, which a file's name gives.
func (all layers) choices(fixed []string) [][]string {
	choices := [][]string{fixed}
	add := func(profiles ...string) {
		profiles = unique(slices.Concat(fixed, profiles))
		if len(choices) <= maxDocuments && !slices.ContainsFunc(choices, func(c []string) bool { return slices.Equal(c, profiles) }) {
			choices = append(choices, profiles)
		}
	}
	own := slices.DeleteFunc(slices.Clone(all), func(l layer) bool { return l.foreign && len(fixed) > 0 })
	for _, l := range own {
		add(l.values.profiles(activeName)...)
		for _, group := range l.values.groups() {
			add(group)
		}
		for _, name := range l.names() {
			if name != "default" {
				add(name)
			}
		}
	}
	for _, l := range own {
		if slices.ContainsFunc(choices, l.applies) || l.applies([]string{"default"}) {
			continue
		}
		names := l.names()
		for set := range 1 << len(names) {
			var profiles []string
			for i, name := range names {
				if set>>i&1 == 1 {
					profiles = append(profiles, name)
				}
			}
			if l.applies(profiles) {
				add(profiles...)
				break
			}
		}
	}
	return choices
}

// active lists the layers in force, the weakest first. A profile's own file
// outranks the common file, and a later profile outranks an earlier one.
func (all layers) active(chosen []string) layers {
	var included, fallback []string
	for _, l := range all {
		if l.applies(chosen) {
			included = append(included, l.values.profiles("spring.profiles.include")...)
			fallback = append(fallback, l.values.profiles("spring.profiles.default")...)
		}
	}
	profiles := unique(append(included, chosen...))
	if len(profiles) == 0 {
		profiles = list(cmp.Or(strings.Join(fallback, ","), "default"))
	}
	for i := 0; i < len(profiles) && i < maxDocuments; i++ { // The list grows meanwhile.
		group := groupPrefix + relax(profiles[i])
		for _, l := range all {
			if members := l.values.profiles(group); len(members) > 0 {
				profiles = unique(slices.Insert(profiles, i+1, members...))
			}
		}
	}
	active := slices.DeleteFunc(slices.Clone(all), func(l layer) bool { return !l.applies(profiles) })
	slices.SortStableFunc(active, func(a, b layer) int { return slices.Index(profiles, a.profile) - slices.Index(profiles, b.profile) })
	return active
}

const groupPrefix = "spring.profiles.group."

// groups lists the names of the profile groups, as the file spells them.
func (e environment) groups() (names []string) {
	for key, entry := range e {
		if strings.HasPrefix(key, groupPrefix) {
			names = append(names, strings.Join(elements(entry.name)[3:], "."))
		}
	}
	slices.Sort(names)
	return names
}

// profiles reads a list of profiles. One that is left to the deployment gives none.
func (e environment) profiles(key string) []string {
	if e.text(key) == "" {
		return nil
	}
	text, _ := e.resolve(e.text(key))
	names := slices.DeleteFunc(list(text), func(name string) bool { return !profileName.MatchString(name) })
	return names[:min(len(names), maxDocuments)]
}

func unique(names []string) (kept []string) {
	seen := make(map[string]bool)
	for _, name := range names {
		if !seen[name] {
			seen[name], kept = true, append(kept, name)
		}
	}
	return kept
}
