package clientprops

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Aliases let a small file stand for a huge one, so the limits count what it expands to.
const (
	maxYAMLNodes = 100_000
	maxYAMLBytes = 16 << 20
	maxYAMLDepth = 50
)

var (
	// mavenToken is what Maven's build replaces in a source file. It is not valid YAML.
	mavenToken = regexp.MustCompile(`([:-] +)@([\w.-]+)@`)

	unseenSpace = regexp.MustCompile(`(?m)^ *[\t\x{a0}]|:\x{a0}`)

	// Spring reads YAML 1.1, where these words are booleans too.
	booleanWords = map[string]string{"yes": "true", "on": "true", "no": "false", "off": "false"}
)

// parseYAML gives nested values dotted names, as Spring does.
func parseYAML(text string) ([]*document, error) {
	roots, err := decodeYAML(text)
	if err != nil && mavenToken.MatchString(text) {
		roots, err = decodeYAML(mavenToken.ReplaceAllString(text, "$1$${$2}"))
	}
	if err != nil && unseenSpace.MatchString(text) {
		return nil, fmt.Errorf("%w (the file has tabs or no-break spaces where YAML needs plain spaces)", err)
	} else if err != nil {
		return nil, err
	}
	var f flattener
	var documents []*document
	for _, root := range roots {
		if root.ShortTag() == "!!null" {
			continue
		}
		if root.Kind != yaml.MappingNode {
			return nil, fmt.Errorf("line %d: want YAML of the form name: value", root.Line)
		}
		f.into = new(document)
		if err := f.add("", root, 0); err != nil {
			return nil, err
		}
		documents = append(documents, f.into)
	}
	return documents, nil
}

func decodeYAML(text string) (roots []*yaml.Node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for len(roots) <= maxDocuments {
		var node yaml.Node
		switch err := decoder.Decode(&node); {
		case errors.Is(err, io.EOF):
			return roots, nil
		case err != nil && strings.Contains(err.Error(), "anchor"):
			// The parser would quote the anchor, which may be a password.
			return nil, errors.New("not valid YAML: a value that starts with * or & needs quotes, unless it is an alias or an anchor")
		case err != nil:
			return nil, fmt.Errorf("not valid YAML: %s", strings.TrimPrefix(err.Error(), "yaml: "))
		}
		roots = append(roots, node.Content...)
	}
	return nil, errTooManyDocuments
}

type flattener struct {
	into         *document
	nodes, bytes int
}

// count charges one visit to a node against the limits.
func (f *flattener) count(name string, node *yaml.Node, depth int) error {
	f.nodes++
	f.bytes += len(name) + len(node.Value)
	switch {
	case depth > maxYAMLDepth:
		return fmt.Errorf("line %d is nested over the limit of %d levels", node.Line, maxYAMLDepth)
	case f.nodes > maxYAMLNodes || f.bytes > maxYAMLBytes:
		return fmt.Errorf("with its aliases expanded, it is over the limit of %d values or %d MiB", maxYAMLNodes, maxYAMLBytes>>20)
	}
	return nil
}

func (f *flattener) add(name string, node *yaml.Node, depth int) error {
	if err := f.count(name, node, depth); err != nil {
		return err
	}
	switch node.Kind {
	case yaml.AliasNode:
		return f.add(name, node.Alias, depth+1)
	case yaml.SequenceNode:
		return f.addList(name, node, depth)
	case yaml.MappingNode:
		return f.addMapping(name, node, depth, make(map[string]bool))
	default:
		f.into.Set(name, scalar(node))
	}
	return nil
}

// addList joins plain items with commas, as Kafka writes lists.
func (f *flattener) addList(name string, node *yaml.Node, depth int) error {
	var items []string
	for i, item := range node.Content {
		var err error
		if item.Kind == yaml.AliasNode {
			item = item.Alias
		}
		if item.Kind == yaml.ScalarNode {
			items, err = append(items, scalar(item)), f.count(name, item, depth)
		} else {
			err = f.add(fmt.Sprintf("%s[%d]", name, i), item, depth+1)
		}
		if err != nil {
			return err
		}
	}
	if len(items) > 0 {
		f.into.Set(name, strings.Join(items, ","))
	}
	return nil
}

// addMapping skips the keys that are taken: a mapping's own keys outrank those
// that "<<" merges in, and an earlier merge outranks a later one.
func (f *flattener) addMapping(parent string, node *yaml.Node, depth int, taken map[string]bool) error {
	var merged []*yaml.Node
	own := make(map[string]bool)
	for pair := range slices.Chunk(node.Content, 2) {
		key, value := pair[0], pair[1]
		var err error
		switch {
		case key.Kind != yaml.ScalarNode:
			err = fmt.Errorf("line %d has a name that is not text; fill in a template first", key.Line)
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case own[key.Value]:
			err = fmt.Errorf("line %d repeats a name of the same block, which YAML forbids", key.Line)
		case taken[key.Value]:
			err = f.count(parent, key, depth)
		case parent == "" || strings.HasPrefix(key.Value, "["):
			err = f.add(parent+key.Value, value, depth+1)
		default:
			err = f.add(parent+"."+key.Value, value, depth+1)
		}
		if err != nil {
			return err
		}
		own[key.Value], taken[key.Value] = true, true
	}
	for _, source := range merged {
		if source.Kind == yaml.AliasNode {
			source = source.Alias
		}
		if source.Kind != yaml.MappingNode {
			return fmt.Errorf("line %d: only a mapping can be merged with <<", source.Line)
		}
		if err := f.count(parent, source, depth); err != nil {
			return err
		}
		if err := f.addMapping(parent, source, depth+1, taken); err != nil {
			return err
		}
	}
	return nil
}

func scalar(node *yaml.Node) string {
	word, isBoolean := booleanWords[strings.ToLower(node.Value)]
	switch {
	case node.ShortTag() == "!!null":
		return ""
	case node.ShortTag() == "!!int":
		return strings.ReplaceAll(node.Value, "_", "")
	case isBoolean && node.Style == 0:
		return word
	}
	return node.Value
}
