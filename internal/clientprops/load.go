package clientprops

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileBytes = 1 << 20

var (
	propertyName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]{0,31}([._-][A-Za-z0-9]{1,32})*$`)
	lineStart    = regexp.MustCompile(`^\s*([^\s=:]*)\s*([=:]?)\s*(\S?)`)

	// The parser does not join a continued line that ends in CRLF.
	lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// Load reads a Java properties file of at most 1 MiB.
func Load(path string) (*Properties, error) {
	raw, err := readFile(path)
	if err != nil {
		return nil, err
	}
	p, err := parse(raw)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return p, nil
}

func parse(raw []byte) (*Properties, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw)
	if err != nil {
		return nil, err
	}
	text := lineEnds.Replace(string(decoded)) + "\n"
	names, err := namesByLine(text)
	if err != nil {
		return nil, err
	}
	loader := properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}
	parsed, err := loader.LoadBytes([]byte(text))
	if err != nil {
		return nil, err
	}
	p := new(Properties)
	// The parser lists a name where it first stood, but its last line decides between aliases.
	for _, name := range slices.Concat(parsed.Keys(), names) {
		if value, ok := parsed.Get(name); ok {
			p.Set(name, value)
		}
	}
	return p, nil
}

// namesByLine refuses a line that is not a property. To Java, every line is one:
// a password or a PEM key that has lost its backslash would become a name, and
// names are printed.
func namesByLine(text string) (names []string, err error) {
	continued := false
	for i, line := range strings.Split(text, "\n") {
		trimmed := strings.TrimLeft(line, " \t\f")
		if !continued && (trimmed == "" || trimmed[0] == '#' || trimmed[0] == '!') {
			continue
		}
		if strings.ContainsAny(line, "\x00\uFFFD") {
			return nil, fmt.Errorf("line %d is not UTF-8 text", i+1)
		}
		if !continued {
			name, ok := startsProperty(line)
			if !ok {
				return nil, fmt.Errorf("line %d is not name=value (a value goes on to the next line only after a backslash)", i+1)
			}
			names = append(names, name)
		}
		continued = (len(line)-len(strings.TrimRight(line, `\`)))%2 == 1
	}
	return names, nil
}

func startsProperty(line string) (name string, ok bool) {
	parts := lineStart.FindStringSubmatch(line)
	name, separator, value := parts[1], parts[2], parts[3]
	spaced := value != "" && (strings.Contains(name, ".") || name == "acks" || name == "retries" || name == "listeners")
	return name, propertyName.MatchString(name) && (separator != "" || spaced)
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
