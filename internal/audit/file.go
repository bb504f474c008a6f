package audit

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

// File is a properties file.
type File struct {
	Path   string
	Values map[string]string
}

// A fileKind says how to read a file, and how to tell that it is of that kind.
// A file of some other kind would pass as one that leaves all to the defaults.
type fileKind struct {
	typical *regexp.Regexp
	example string

	role string // "producer" or "consumer", or empty for a server
}

const connectionPattern = `bootstrap\.servers|metadata\.broker\.list|client\.id|security\.protocol|retry\.backoff\.ms`

var (
	serverFile = fileKind{
		typical: regexp.MustCompile(`^((node|broker)\.id|process\.roles|(advertised\.)?listeners|zookeeper\.connect|` +
			`(log|num|min\.insync|unclean|replica|default\.replication|offsets\.topic|transaction\.state)\..*)$`),
		example: "node.id",
	}
	producerFile = fileKind{
		typical: regexp.MustCompile(`^(` + connectionPattern + `|(request\.required\.)?acks|(message\.send\.max\.)?retries|enable\.idempotence|` +
			`(key|value)\.serializer|(delivery|message)\.timeout\.ms|` +
			`(linger|batch|buffer|compression|max\.in\.flight|queue\.buffering|transactional)(\..*)?)$`),
		example: "bootstrap.servers",
		role:    "producer",
	}
	consumerFile = fileKind{
		typical: regexp.MustCompile(`^(` + connectionPattern + `|.*\.deserializer|(group|auto\.(offset|commit)|enable\.auto|max\.poll|fetch)\..*)$`),
		example: "group.id",
		role:    "consumer",
	}
)

// prefixes are what Spring Boot, Kafka Connect and Kafka Streams put before a
// client's names. A later one wins.
func (kind fileKind) prefixes() []string {
	if kind.role == "" {
		return nil
	}
	role := kind.role + "."
	return []string{spring, spring + "properties.", spring + role, spring + role + "properties.", role, role + "override."}
}

// settings reports false, with a finding, for a file of another kind.
func (file File) settings(kind fileKind) (settings, bool) {
	s := settings{findings: &findings{subject: file.Path}, values: map[string]string{}, spellings: map[string]string{}, fromFile: true}
	if kind.role != "" {
		s.framework = frameworkOf(file, kind.role)
	}
	if !s.framework.onlyPrefixed {
		maps.Copy(s.values, file.Values)
		for name := range file.Values {
			s.spellings[name] = name
		}
	}
	for _, prefix := range kind.prefixes() {
		for name, value := range file.Values {
			if bare, ok := strings.CutPrefix(name, prefix); ok {
				bare = strings.ReplaceAll(bare, "-", ".")
				s.values[bare], s.spellings[bare] = value, name
			}
		}
	}
	ok := s.framework.onlyPrefixed || slices.ContainsFunc(slices.Collect(maps.Keys(s.values)), kind.typical.MatchString)
	if !ok {
		s.add(foreignFile, "nothing like "+kind.example, "give the file that Kafka itself reads, with Kafka's own names")
	}
	return s, ok
}
