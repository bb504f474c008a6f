package clientprops

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 1 << 20

	// Every profile is worked out from every document, so their number is bounded.
	maxDocuments = 200
)

var (
	// The properties parser does not join a continued line that ends in CRLF.
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

	// yamlShape tells YAML or JSON that came through a pipe. As properties, its
	// nested names would lose their parents.
	yamlShape = regexp.MustCompile(`\A\s*\{|(?m)^---\s|^(spring[\w.-]*|[A-Za-z][\w-]*): *(#.*)?\n(\s*#.*\n)*\s*[ \t]\S`)

	springFileName = regexp.MustCompile(`^application(?:-([\w.-]+))?\.(yaml|yml|properties)$`)
)

// File is a configuration file: plain properties, or a framework's.
type File struct {
	Path string

	documents   []*document // a later one wins
	spring      bool
	springKafka bool   // It has names under spring.kafka, and so its plain names are not a client's.
	profile     string // of a file such as application-prod.yml
}

// A document is a part of a file, which Spring may use in some profiles only.
type document struct {
	Properties
	profile string // from the name of its file
	foreign bool   // It comes from a file beside the one that was named.
	err     error  // why that file could not be read
}

// Load reads Java properties, YAML or JSON of at most 1 MiB. With one of
// Spring's application files it also reads the others in that directory, as
// Spring does: any of them alone could hide a setting.
func Load(path string) (*File, error) {
	documents, err := loadDocuments(path)
	if err != nil {
		return nil, err
	}
	file := &File{Path: filepath.Clean(path), documents: documents}
	if parts := springFileName.FindStringSubmatch(filepath.Base(path)); parts != nil {
		all, err := withNeighbours(file.Path, documents)
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(all, (*document).isSprings) {
			file.documents, file.profile = all, parts[1]
		}
	}
	file.spring = slices.ContainsFunc(file.documents, (*document).isSprings)
	file.springKafka = slices.ContainsFunc(file.documents, func(d *document) bool {
		return slices.ContainsFunc(d.names, func(name string) bool { return strings.HasPrefix(relax(name), springKafka) })
	})
	if len(file.documents) > maxDocuments {
		return nil, fmt.Errorf("%s: %w", path, errTooManyDocuments)
	}
	return file, nil
}

var errTooManyDocuments = fmt.Errorf("over the limit of %d documents", maxDocuments)

// withNeighbours lists the documents of a directory's application files.
// Properties outrank YAML there.
func withNeighbours(path string, own []*document) ([]*document, error) {
	entries, err := os.ReadDir(filepath.Dir(path))
	if err != nil {
		return nil, err
	}
	var all []*document
	for _, extension := range []string{"yaml", "yml", "properties"} {
		for _, entry := range entries {
			parts := springFileName.FindStringSubmatch(entry.Name())
			if parts == nil || parts[2] != extension {
				continue
			}
			documents, foreign := own, entry.Name() != filepath.Base(path)
			if foreign && len(all) <= maxDocuments {
				if documents, err = loadDocuments(filepath.Join(filepath.Dir(path), entry.Name())); err != nil {
					documents = []*document{{err: err}} // It matters only in its own profile.
				}
			}
			for _, d := range documents {
				d.profile, d.foreign = parts[1], foreign
			}
			all = append(all, documents...)
		}
	}
	return all, nil
}

func loadDocuments(path string) ([]*document, error) {
	raw, err := readFile(path)
	if err != nil {
		return nil, err
	}
	documents, err := parse(raw, filepath.Ext(path))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return documents, nil
}

func parse(raw []byte, extension string) ([]*document, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw)
	if err != nil {
		return nil, err
	}
	text := lineEnds.Replace(string(decoded)) + "\n"
	if slices.Contains([]string{".yml", ".yaml"}, strings.ToLower(extension)) || yamlShape.MatchString(text) {
		return parseYAML(text)
	}
	return parseProperties(text)
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	raw, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if len(raw) > maxFileBytes {
		return nil, fmt.Errorf("%s is over the limit of 1 MiB", path)
	}
	return raw, err
}
