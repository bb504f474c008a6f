package clientprops

import (
	"os"
	"regexp"
	"strings"
)

// An environment holds a Spring file's values by their relaxed names.
type environment map[string]entry

type entry struct{ name, value string } // as the file has them

var (
	listIndex = regexp.MustCompile(`\[\d+\]$`)
	ignorable = strings.NewReplacer("-", "", "_", "")
	variable  = strings.NewReplacer(".", "_", "-", "")
)

// elements splits a name at dots and brackets.
func elements(name string) []string {
	return strings.FieldsFunc(name, func(r rune) bool { return r == '.' || r == '[' || r == ']' })
}

// relax gives the names that Spring takes for one, such as group-id, groupId
// and GROUP_ID, one spelling. What follows "properties" goes to Kafka as it is.
func relax(name string) string {
	parts := elements(name)
	for i, part := range parts {
		if parts[i] = ignorable.Replace(strings.ToLower(part)); parts[i] == "properties" {
			break
		}
	}
	return strings.Join(parts, ".")
}

// relaxed joins a list's items with commas, since a later document replaces a list whole.
func relaxed(p *Properties) environment {
	e, lists := environment{}, make(map[string][]string)
	for _, name := range p.names {
		bare := listIndex.ReplaceAllString(name, "")
		key := relax(bare)
		if e[key] = (entry{bare, p.values[name]}); bare != name {
			lists[key] = append(lists[key], p.values[name])
		}
	}
	for key, items := range lists {
		e[key] = entry{e[key].name, strings.Join(items, ",")}
	}
	return e
}

func (e environment) text(key string) string { return e[key].value }

func (e environment) has(prefix string) bool {
	for key := range e {
		if strings.HasPrefix(key, prefix) {
			return true
		}
	}
	return false
}

// Placeholders may refer to each other, so one value's expansion is bounded.
const (
	maxExpansions    = 32
	maxExpandedBytes = 64 << 10
)

// resolve fills in ${name} and ${name:default} as Spring does: from the process's
// environment, then from the file, then from the default. It also returns the
// first placeholder that has no value.
func (e environment) resolve(text string) (resolved, unresolved string) {
	for range maxExpansions {
		start, colon, end := findPlaceholder(text)
		if end < 0 {
			return text, ""
		}
		name := text[start+2 : colon]
		if inner, _, _ := strings.Cut(name, "}"); strings.Contains(inner, "${") {
			// The name has a placeholder of its own, which comes first.
			offset := start + 2 + strings.LastIndex(inner, "${")
			_, colon, end = findPlaceholder(text[offset:])
			start, colon, end = offset, offset+colon, offset+end
			name = text[start+2 : colon]
		}
		value, ok := e.lookup(name)
		if !ok && colon < end {
			value, ok = text[colon+1:end], true
		}
		if !ok || len(text)+len(value) > maxExpandedBytes {
			return "", showPlaceholder(name)
		}
		text = text[:start] + value + text[end+1:]
	}
	return "", showPlaceholder("")
}

func (e environment) lookup(name string) (string, bool) {
	for _, spelling := range []string{name, strings.ToUpper(variable.Replace(name))} {
		if value, ok := os.LookupEnv(spelling); ok {
			return value, true
		}
	}
	found, ok := e[relax(name)]
	return found.value, ok
}

// findPlaceholder gives the places of the first "${", of the end of its name,
// and of the brace that closes it. The last is negative if there is none.
func findPlaceholder(text string) (start, colon, end int) {
	start, colon = strings.Index(text, "${"), -1
	depth := 0
	for i := start + 1; start >= 0 && i < len(text); i++ {
		switch text[i] {
		case '{':
			depth++
		case '}':
			depth--
		}
		if colon < 0 && (depth == 0 || depth == 1 && text[i] == ':') {
			colon = i
		}
		if depth == 0 {
			return start, colon, i
		}
	}
	return start, colon, -1
}

var (
	placeholderName = regexp.MustCompile(`^[\w.-]{1,100}$`)

	// Kafka reads a plain file literally, so there a placeholder is a template's
	// or a config provider's. A secret may have those characters by chance, and
	// counts only if it has nothing else.
	plainPlaceholder  = regexp.MustCompile(`\$\{([^}:]*)(:?)[^}]*\}`)
	secretPlaceholder = regexp.MustCompile(`(?:^|")\$\{([\w.-]+)(:?)[^}]*\}(?:"|$)`)
	secretName        = regexp.MustCompile(`password|secret|jaas`)
)

// showPlaceholder quotes only what looks like a name, since the rest may be a secret.
func showPlaceholder(name string) string {
	if !placeholderName.MatchString(name) {
		name = "..."
	}
	return "${" + name + "}"
}

// placeholderIn names the first placeholder in a value of a plain file.
func placeholderIn(name, value string) string {
	pattern := plainPlaceholder
	if secretName.MatchString(name) {
		pattern = secretPlaceholder
	}
	switch parts := pattern.FindStringSubmatch(value); {
	case parts == nil:
		return ""
	case parts[2] != "":
		return strings.TrimSuffix(showPlaceholder(parts[1]), "}") + ":...}"
	default:
		return showPlaceholder(parts[1])
	}
}
