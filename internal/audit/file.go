package audit

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/evenkeel/evenkeel/internal/clientprops"
)

// File is a configuration file, read for one role.
type File struct {
	Path    string
	Clients []clientprops.Client // one for each profile or flow
}

// A fileKind says how to read a file, and how to tell that it is of that kind.
// A file of some other kind would pass as one that leaves all to the defaults.
type fileKind struct {
	typical *regexp.Regexp
	example string

	// judged matches the end of a name that is meant as one of the settings that are
	// checked, once it is in lower case without its punctuation.
	judged *regexp.Regexp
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
		judged:  regexp.MustCompile(`(acks|retries|idempotence|deliverytimeout(ms)?|maxinflight(requests(perconnection)?)?)$`),
	}
	consumerFile = fileKind{
		typical: regexp.MustCompile(`^(` + connectionPattern + `|.*\.deserializer|(group|auto\.(offset|commit)|enable\.auto|max\.poll|fetch)\..*)$`),
		example: "group.id",
		judged:  regexp.MustCompile(`(enableautocommit|autocommit(enabled?)?)$`),
	}
)

// ReadFile loads a file for one role.
func ReadFile(path string, role clientprops.Role) (File, error) {
	file, err := clientprops.Load(path)
	if err != nil {
		return File{}, err
	}
	clients, err := file.Clients(role)
	return File{Path: file.Path, Clients: clients}, err
}

var (
	punctuation = regexp.MustCompile(`[^a-z]`)
	aboutKafka  = regexp.MustCompile(`kafka|^producer|^consumer|^acks$|^enable`)
)

// judge runs a check on those of the file's clients that are of its kind.
func (file File) judge(kind fileKind, check func(settings)) []Finding {
	file.Clients = slices.DeleteFunc(slices.Clone(file.Clients), func(c clientprops.Client) bool { return !kind.concerns(c) })
	if len(file.Clients) == 0 {
		f := findings{subject: file.Path}
		f.add(foreignFile, "nothing like "+kind.example, "give the file that has Kafka's own names, or Spring's under spring.kafka")
		return f.list
	}
	return file.each(check)
}

// each runs a check on every client. A finding that only some of them have says which in its subject.
func (file File) each(check func(settings)) []Finding {
	var order []Finding
	variants := make(map[Finding][]string)
	for _, c := range file.Clients {
		s := settings{findings: &findings{subject: file.Path}, values: map[string]string{}, fromFile: true, client: c}
		for name, value := range c.Values {
			s.values[name] = value.Text
		}
		check(s)
		for _, finding := range s.list {
			if len(variants[finding]) == 0 {
				order = append(order, finding)
			}
			variants[finding] = append(variants[finding], c.Variant)
		}
	}
	for i, finding := range order {
		if len(variants[finding]) < len(file.Clients) {
			order[i].Subject += " (" + strings.Join(variants[finding], "; ") + ")"
		}
	}
	return order
}

// concerns is false for a file of another kind, and for a profile that does not use Kafka.
func (kind fileKind) concerns(c clientprops.Client) bool {
	return c.Certain || c.Framework != "" && len(c.Values) > 0 ||
		slices.ContainsFunc(slices.Collect(maps.Keys(c.Values)), kind.typical.MatchString)
}

// strays are the names that look like a checked setting, but that Spring Boot does not pass on.
func (kind fileKind) strays(c clientprops.Client) []string {
	return slices.DeleteFunc(slices.Clone(c.Unbound), func(name string) bool {
		bare := punctuation.ReplaceAllString(strings.ToLower(name), "")
		return !aboutKafka.MatchString(bare) || !kind.judged.MatchString(bare)
	})
}

// checkUnread keeps a file from passing on the part of it that could be read.
func (kind fileKind) checkUnread(s settings) {
	for _, sentence := range s.client.Unread {
		s.add(unreadSettings, sentence, "put the settings that the client ends up with into one file, and check that")
	}
	for _, name := range kind.strays(s.client) {
		s.add(unreadSettings, "Spring Boot does not give "+name+" to its client, so it counts only if your code reads it",
			"set it under "+s.client.Prefix+"NAME, with Kafka's own dotted name")
	}
}
