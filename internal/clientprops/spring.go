package clientprops

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

const (
	springKafka = "spring.kafka."

	// springNames give away a Spring file. Names such as spring.json.* do not,
	// since Spring's serializers read them from a plain client's properties.
	springNames = `spring\.(kafka|profiles|config|application|cloud)\b`
)

var springName = regexp.MustCompile(`(?i)^` + springNames)

func (d *document) isSprings() bool { return slices.ContainsFunc(d.names, springName.MatchString) }

// A binding is a name that Spring Boot's KafkaProperties has a field for.
type binding struct {
	kafka   string
	only    Role                // if it exists for one role alone
	convert func(string) string // leaves a value that it cannot read for the reader to refuse
}

// bindings go by the relaxed name after spring.kafka. or spring.kafka.ROLE.
var bindings = map[string]binding{
	"bootstrapservers":             {kafka: "bootstrap.servers"},
	"clientid":                     {kafka: "client.id"},
	"security.protocol":            {kafka: "security.protocol"},
	"ssl.bundle":                   {kafka: "ssl.bundle"},
	"ssl.keypassword":              {kafka: "ssl.key.password"},
	"ssl.keystorecertificatechain": {kafka: "ssl.keystore.certificate.chain"},
	"ssl.keystorekey":              {kafka: "ssl.keystore.key"},
	"ssl.keystorelocation":         {kafka: "ssl.keystore.location", convert: resourcePath},
	"ssl.keystorepassword":         {kafka: "ssl.keystore.password"},
	"ssl.keystoretype":             {kafka: "ssl.keystore.type"},
	"ssl.protocol":                 {kafka: "ssl.protocol"},
	"ssl.truststorecertificates":   {kafka: "ssl.truststore.certificates"},
	"ssl.truststorelocation":       {kafka: "ssl.truststore.location", convert: resourcePath},
	"ssl.truststorepassword":       {kafka: "ssl.truststore.password"},
	"ssl.truststoretype":           {kafka: "ssl.truststore.type"},

	"acks":                {"acks", ProducerRole, nil},
	"batchsize":           {"batch.size", ProducerRole, dataSize},
	"buffermemory":        {"buffer.memory", ProducerRole, dataSize},
	"compressiontype":     {"compression.type", ProducerRole, nil},
	"keyserializer":       {"key.serializer", ProducerRole, nil},
	"retries":             {"retries", ProducerRole, nil},
	"transactionidprefix": {"transactional.id", ProducerRole, nil},
	"valueserializer":     {"value.serializer", ProducerRole, nil},

	"autocommitinterval": {"auto.commit.interval.ms", ConsumerRole, duration},
	"autooffsetreset":    {"auto.offset.reset", ConsumerRole, nil},
	"enableautocommit":   {"enable.auto.commit", ConsumerRole, springBoolean},
	"fetchmaxwait":       {"fetch.max.wait.ms", ConsumerRole, duration},
	"fetchminsize":       {"fetch.min.bytes", ConsumerRole, dataSize},
	"groupid":            {"group.id", ConsumerRole, nil},
	"heartbeatinterval":  {"heartbeat.interval.ms", ConsumerRole, duration},
	"isolationlevel":     {"isolation.level", ConsumerRole, enumName},
	"keydeserializer":    {"key.deserializer", ConsumerRole, nil},
	"maxpollinterval":    {"max.poll.interval.ms", ConsumerRole, duration},
	"maxpollrecords":     {"max.poll.records", ConsumerRole, nil},
	"valuedeserializer":  {"value.deserializer", ConsumerRole, nil},
}

// springClient follows KafkaProperties: the common fields, the common map of
// properties, the role's fields and the role's map, where a later one wins.
func springClient(e environment, role Role) Client {
	own := springKafka + string(role) + "."
	c := Client{Framework: "Spring", Prefix: own + "properties.", Values: map[string]Value{},
		Defaults: map[string]string{"enable.auto.commit": "false"}} // Its listener containers commit by themselves.
	keys := sortedKeys(e)
	bound := make(map[string]bool)
	for _, prefix := range []string{springKafka, springKafka + "properties.", own, c.Prefix} {
		for _, key := range keys {
			rest, ok := strings.CutPrefix(key, prefix)
			b, known := bindings[rest]
			isMap := strings.HasSuffix(prefix, ".properties.")
			if isMap {
				b, known = binding{kafka: rest}, propertyName.MatchString(rest)
			}
			if !ok || !known || b.only != "" && (b.only != role || prefix != own) {
				continue
			}
			// A name such as enable-idempotence reaches Kafka, which does not know it.
			bound[key] = !isMap || !strings.ContainsAny(rest, "-_ABCDEFGHIJKLMNOPQRSTUVWXYZ")
			// An empty field is one that is not set.
			if value := e.bind(key, b); isMap || value.Text != "" || value.Placeholder != "" {
				c.Values[b.kafka] = value
			}
		}
	}
	for _, key := range keys {
		other := otherClients.MatchString(key) && !strings.HasPrefix(key, own)
		if !bound[key] && !other && propertyName.MatchString(e[key].name) {
			c.Unbound = append(c.Unbound, e[key].name)
		}
	}
	return c
}

var otherClients = regexp.MustCompile(`^spring\.kafka\.(producer|consumer|admin|listener|template|retry)\.`)

func (e environment) bind(key string, b binding) Value {
	text, placeholder := e.resolve(e.text(key))
	if text = strings.TrimSpace(text); b.convert != nil {
		text = b.convert(text)
	}
	return Value{Text: text, Spelling: e[key].name, Placeholder: placeholder}
}

// unreadSources names the places that could give a client other settings.
func (e environment) unreadSources() (unread []string) {
	if e.text("spring.config.import") != "" {
		unread = append(unread, "what spring.config.import brings in is not read")
	}
	if e.has("spring.cloud.stream.") {
		unread = append(unread, "the settings of Spring Cloud Stream's binder are not read")
	}
	// In YAML, a line such as "acks:0" is not a setting but the text of its block.
	for _, block := range []string{"", ".properties", ".producer", ".producer.properties", ".consumer", ".consumer.properties"} {
		if e.text("spring.kafka"+block) != "" {
			unread = append(unread, "spring.kafka"+block+" holds text and not settings; YAML needs a space after each colon")
		}
	}
	return unread
}

func resourcePath(text string) string {
	if path, ok := strings.CutPrefix(text, "file:"); ok {
		return strings.TrimPrefix(path, "//")
	}
	return text
}

func enumName(text string) string { return strings.ReplaceAll(strings.ToLower(text), "-", "_") }

func springBoolean(text string) string {
	switch strings.ToLower(text) {
	case "on", "yes", "1":
		return "true"
	case "off", "no", "0":
		return "false"
	}
	return text
}

// dataSize reads a size such as 32MB, whose units go in steps of 1,024.
func dataSize(text string) string {
	digits := strings.TrimRight(text, "KMGTB")
	n, err := strconv.ParseInt(strings.TrimSpace(digits), 10, 32)
	steps := slices.Index([]string{"B", "KB", "MB", "GB"}, text[len(digits):])
	if err != nil || steps < 0 {
		return text
	}
	return strconv.FormatInt(n<<(10*steps), 10)
}

// duration reads 5s or PT5S as milliseconds, which a bare number is already.
func duration(text string) string {
	d, err := time.ParseDuration(strings.TrimPrefix(strings.ToLower(text), "pt"))
	if err != nil {
		return text
	}
	return strconv.FormatInt(d.Milliseconds(), 10)
}
