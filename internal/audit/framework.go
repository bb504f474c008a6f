package audit

import (
	"maps"
	"slices"
	"strings"
)

const spring = "spring.kafka."

// A framework makes its clients from a file, and has defaults of its own. The
// zero value is a plain client.
type framework struct {
	name     string
	prefix   string // goes before a setting that is added to the file
	defaults map[string]string

	onlyPrefixed bool // The file's plain names are not for this client.
	ownsCommits  bool // It turns automatic commits off, whatever the file says.
}

// frameworkOf tells whose file this is by the names in it.
func frameworkOf(file File, role string) framework {
	names := slices.Collect(maps.Keys(file.Values))
	has := func(prefixes ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool {
			return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		})
	}
	connect := framework{name: "Kafka Connect", prefix: role + ".", onlyPrefixed: true, defaults: map[string]string{
		"enable.auto.commit": "false", idempotenceName: "false", "max.in.flight.requests.per.connection": "1",
	}}
	switch {
	case has(spring):
		return framework{name: "Spring", prefix: spring + role + ".properties.", defaults: map[string]string{"enable.auto.commit": "false"}}
	case has("connector.class"):
		connect.prefix += "override."
		return connect
	case has("key.converter", "value.converter", "offset.storage.", "config.storage.topic"):
		if strings.EqualFold(file.Values["exactly.once.source.support"], "enabled") {
			connect.defaults[idempotenceName] = "true"
		}
		return connect
	case has("application.id"):
		return framework{name: "Kafka Streams", prefix: role + ".", ownsCommits: true}
	}
	return framework{}
}
