package clientprops

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// load writes pairs of a name and a text into one directory, and loads the first.
func load(t *testing.T, pairs ...string) (*File, error) {
	t.Helper()
	dir := t.TempDir()
	for i := 0; i < len(pairs); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, pairs[i]), []byte(pairs[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(filepath.Join(dir, pairs[0]))
}

// producersOf gives one setting of each variant's producer, or the error.
func producersOf(t *testing.T, name string, pairs ...string) string {
	t.Helper()
	file, err := load(t, pairs...)
	if err != nil {
		return err.Error()
	}
	clients, err := file.Clients(ProducerRole)
	if err != nil {
		return err.Error()
	}
	var lines []string
	for _, c := range clients {
		lines = append(lines, c.Variant+": "+c.Values[name].Text+c.Values[name].Placeholder)
	}
	return strings.Join(lines, "; ")
}

func TestSpringsSpellingsOfOneSetting(t *testing.T) {
	t.Setenv("SHOP_BUFFER", "2048")
	for _, text := range []string{
		"spring.kafka.producer.buffer-memory=2KB",
		"spring.kafka.Producer.bufferMemory=2048",
		"spring.kafka.producer.BUFFER_MEMORY=2048",
		"spring.kafka.properties[buffer.memory]=2048",
		"spring.kafka.producer.properties.[buffer.memory]=2048\nspring.kafka.producer.buffer-memory=1",
		"spring.kafka.producer.buffer-memory=2048\nspring.kafka.properties.buffer.memory=1",
		"spring.kafka.producer.buffer-memory=\nspring.kafka.properties.buffer.memory=2048",
		"spring.kafka.producer.buffer-memory=${shop.buffer:1}",
		"spring.kafka.producer.buffer-memory=${UNSET:${size-${unset:b}}}\nsize-b=2048",
		"logging.level.a.B$C=caf\xe9\nspring.kafka.producer.buffer-memory=2048",
		"spring:\n  kafka:\n    producer:\n      buffer-memory: 2_048 # bytes",
		"spring.kafka:\n  properties:\n    buffer:\n      memory: '2048'",
		"spring:\n  kafka:\n    properties:\n      \"[buffer.memory]\": 2048",
		"---\nversion: @project.version@\nspring.kafka.producer: {bufferMemory: 2KB}\n---\n",
		"a: &a {buffer-memory: 2048}\nb: &b {buffer-memory: 1}\nspring:\n  kafka.producer:\n    <<: [*a, *b]",
		"b: &b {buffer-memory: 1}\nspring:\n  kafka.producer:\n    buffer-memory: 2048\n    <<: *b",
	} {
		if got := producersOf(t, "buffer.memory", "piped", text); got != "no profile: 2048" {
			t.Errorf("%q: got %s", text, got)
		}
	}
}

func TestEachProfileIsWorkedOut(t *testing.T) {
	const acks, on = "\nspring.kafka.producer.acks: ", "\n---\nspring.config.activate.on-profile: "
	for _, c := range []struct {
		files []string
		want  string
	}{
		{[]string{"a.yml", acks + "0" + on + "test" + acks + "all"}, "no profile: 0; profile test: all"},
		{[]string{"a.yml", acks + "0\n---\nspring.profiles: [a, b]" + acks + "1"}, "no profile: 0; profile a: 1; profile b: 1"},
		{[]string{"a.yml", on + "'!prod'" + acks + "0" + on + "prod" + acks + "all"}, "no profile: 0; profile prod: all"},
		{[]string{"a.yml", acks + "0" + on + "a & (b | c)" + acks + "1"}, "no profile: 0; profile a: 0; profile b: 0; profile c: 0; profile a,b: 1"},
		{[]string{"a.yml", on + "default" + acks + "0" + on + "prod" + acks + "all"}, "no profile: 0; profile prod: all"},
		{[]string{"a.yml", on + "prod" + acks + "1" + "\n---" + acks + "0"}, "no profile: 0; profile prod: 0"},
		{[]string{"a.yml", "spring.profiles.include: mq" + on + "mq" + acks + "1"}, "no profile: 1; profile mq: 1"},
		{[]string{"a.yml", "spring.profiles.group.Live: [db, mq]" + on + "mq" + acks + "1"}, "no profile: ; profile Live: 1; profile mq: 1"},
		{[]string{"a.yml", acks + "0\n---\nspring.config.activate.on-cloud-platform: kubernetes" + acks + "1"}, "no profile: 0; profile kubernetes: 1"},
		{[]string{"a", acks + "0\n!---\nspring.profiles=a" + acks + "1"}, "no profile: 0; profile a: 1"},
		{[]string{"a", acks + "0\n# A comment goes on.\n#---\nspring.profiles=a" + acks + "1"}, "profile a: 1"},
		{[]string{"a", acks + "0\n#---\n\n# Here too.\nspring.profiles=a" + acks + "1"}, "profile a: 1"},

		{[]string{"application.yml", acks + "all", "application-dev.properties", acks + "0"}, "no profile: all; profile dev: 0"},
		{[]string{"application.yml", acks + "all", "application.properties", acks + "0"}, "no profile: 0"},
		{[]string{"application-prod.yml", "a: b", "application.properties", acks + "0", "application-dev.yml", "{"}, "profile prod: 0"},
		{[]string{"application.yml", "spring.profiles.active: b,a", "application-a.yml", acks + "0", "application-b.yml", acks + "1"},
			"no profile: ; profile a: 0; profile b: 1; profile b,a: 0"},
	} {
		if got := producersOf(t, "acks", c.files...); got != c.want {
			t.Errorf("%q: got %s, want %s", c.files, got, c.want)
		}
	}
}

func TestWhatCannotBeReadIsRefused(t *testing.T) {
	bomb, merges := "a0: &a0 [x, x]\n", "a0: &a0 {x: 1}\n"
	for i := range 20 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
		merges += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d, *a%[2]d]}\n", i+1, i)
	}
	var wide strings.Builder
	for i := range 150 {
		fmt.Fprintf(&wide, "---\nspring.profiles: p%d\nspring.a: ${b}\n", i)
	}
	for text, want := range map[string]string{
		wide.String():                      "too large",
		bomb:                               "aliases expanded",
		merges:                             "aliases expanded",
		"a: &a [*a]":                       "nested over the limit",
		"a: &a {<<: *a}":                   "nested over the limit",
		strings.Repeat("a: b\n---\n", 500): "limit of 200 documents",
		"a:\n\tb: " + secret:               "tabs",
		"a: *" + secret:                    "needs quotes",
		"a: 1\nb: 2\na: " + secret:         "line 3 repeats",
		"a: {{ .Values." + secret + " }}":  "fill in a template",
		"password=" + secret:               "name: value",
		"spring.profiles: a & b | c":       "profiles cannot be read",
		"spring.profiles: ${P}":            "profiles cannot be read",
		"spring.kafka.producer.acks: ${A}": ": ${A}",
		"spring.kafka.producer.acks: ${a}\na: ${a}${a}": ": ${",
	} {
		if got := producersOf(t, "acks", "a.yml", text); !strings.Contains(got, want) || strings.Contains(got, secret) {
			t.Errorf("%.60q: got %s, want %s", text, got, want)
		}
	}
	if got := producersOf(t, "acks", "application.yml", "spring.kafka.client-id: a", "application-dev.yml", "{"); !strings.Contains(got, "application-dev.yml: not valid") {
		t.Errorf("with a broken profile, got %s", got)
	}
}

func TestChoosingOneSetOfProperties(t *testing.T) {
	const (
		brokers  = "spring.kafka.bootstrap-servers=k:1\n"
		profiles = brokers + "spring.profiles.active=dev\n#---\nspring.profiles=prod\nspring.kafka.bootstrap-servers=p:1\n"
	)
	for _, c := range []struct{ text, override, want string }{
		{"spring:\n  kafka.bootstrap-servers:\n  - a:1\n  - b:2", "", "map[bootstrap.servers:a:1,b:2]"},
		{"spring.kafka.bootstrap-servers[0]=a:1\nspring.kafka.bootstrap-servers[1]=b:2", "", "map[bootstrap.servers:a:1,b:2]"},
		{"spring.kafka.consumer.bootstrap-servers=c:1\nspring.kafka.consumer.auto-commit-interval=1S\nspring.kafka.consumer.isolation-level=READ-COMMITTED", "",
			"map[auto.commit.interval.ms:1000 bootstrap.servers:c:1 isolation.level:read_committed]"},
		{brokers + "spring.kafka.consumer.bootstrap-servers=c:1", "", "map[bootstrap.servers:c:1]"},
		{brokers + "spring.kafka.ssl.trust-store-location=file:/ca.pem", "", "map[bootstrap.servers:k:1 ssl.truststore.location:/ca.pem]"},
		{brokers + "spring.kafka.consumer.group-id=billing", "", "map[bootstrap.servers:k:1 group.id:billing]"},
		{brokers + "spring.kafka.consumer.properties.request.timeout.ms=1", "", "map[bootstrap.servers:k:1]"},
		{"spring:\n  kafka:\n    properties:\n      acks:0", "", "needs a space after each colon"},
		{brokers + "spring.config.import=more.yml", "", "map[bootstrap.servers:k:1] [what spring.config.import"},
		{"bootstrap.servers=k:1\nspring.json.trusted.packages=*", "", "map[bootstrap.servers:k:1 spring.json"},

		{profiles, "", "bootstrap.servers differs between no profile and profile prod: choose with -X spring.profiles.active=NAME, from default, dev, prod"},
		{profiles, "spring.profiles.active=prod", "map[bootstrap.servers:p:1]"},
		{profiles, "spring.profiles.active=default", "map[bootstrap.servers:k:1]"},
		{profiles, "spring.profiles.active=prdo", `has no profile "prdo"`},
		{profiles, "bootstrap.servers=b:1", "map[bootstrap.servers:b:1]"},
		{brokers + "spring.kafka.producer.acks=1\nspring.kafka.consumer.security.protocol=SSL", "", "differ in security.protocol"},

		{"spring.kafka.bootstrap-servers=${UNSET}", "", "unresolved placeholder ${UNSET}"},
		{"spring.kafka.bootstrap-servers=${UNSET}", "bootstrap.servers=b:1", "map[bootstrap.servers:b:1]"},
		{brokers + "spring.kafka.consumer.group-id=${random.uuid}", "", "map[bootstrap.servers:k:1"},
		{"bootstrap.servers=${BROKERS}", "", "unresolved placeholder ${BROKERS}"},
		{"sasl.password=${PASS:-" + secret + "}", "", "unresolved placeholder ${PASS:...}"},
		{"sasl.password=a${b}c", "", "map[sasl.password:a${b}c]"},
		{brokers + "spring.kafka.ssl.key-store-location=classpath:k.p12", "", "class path"},
		{brokers + "spring.kafka.security-protocol=SSL", "", "spring.kafka.security-protocol is not a name"},
		{brokers + "shop.kafka.ssl.enabled=false", "security.protocol=PLAINTEXT", "security.protocol:PLAINTEXT]"},
		{brokers + "security.protocol=SSL\nserver.ssl.enabled=true", "", "map[bootstrap.servers:k:1 security.protocol:SSL]"},
		{"clusters=a\na.bootstrap.servers=k:1", "", "several clusters"},
	} {
		file, err := load(t, "file", c.text)
		if err != nil {
			t.Fatal(err)
		}
		overrides := new(Properties)
		if name, value, ok := strings.Cut(c.override, "="); ok {
			overrides.Set(name, value)
		}
		p, warnings, err := file.Choose(overrides)
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(p.values, warnings)
		}
		if !strings.Contains(got, c.want) || strings.Contains(got, secret) {
			t.Errorf("%q with %q: got %s, want %s", c.text, c.override, got, c.want)
		}
	}
}
