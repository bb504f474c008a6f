package clientprops

import (
	"slices"
	"strings"
)

// Role is the kind of program that a file is read for.
type Role string

const (
	ProducerRole Role = "producer"
	ConsumerRole Role = "consumer"
	ServerRole   Role = "server"
)

// Client is what one client is given, under Kafka's own names.
type Client struct {
	Variant   string // such as "profile prod" or "flow a->b"
	Framework string // empty for a plain client
	Prefix    string // goes before a setting that is added to the file

	Values   map[string]Value
	Defaults map[string]string // the framework's, for what Values lacks

	// Certain means that the framework makes this client even if Values is empty.
	Certain bool
	// Unbound are the names of a Spring file that Spring Boot does not pass to this
	// client, although the application's own code may.
	Unbound []string
	// Unread says, in sentences, what else could change the settings.
	Unread []string
}

// Value is one setting of a client.
type Value struct {
	Text        string
	Spelling    string // its name in the file
	Placeholder string // If this is not empty, the value is unknown.
}

// Clients lists the clients of one role that the file describes. There is at least one.
func (f *File) Clients(role Role) ([]Client, error) {
	if !f.spring {
		return plainClients(f.merged(), role), nil
	}
	variants, err := f.variants(nil)
	if err != nil {
		return nil, err
	}
	var clients []Client
	for _, v := range variants {
		var c Client
		if f.springKafka && role != ServerRole {
			c = springClient(v.values, role)
		} else {
			c = Client{Values: v.values.plain().under("")}
		}
		c.Variant, c.Unread = v.String(), v.values.unreadSources()
		clients = append(clients, c)
	}
	return clients, nil
}

func (f *File) merged() *Properties {
	p := new(Properties)
	for _, d := range f.documents {
		p.merge(&d.Properties)
	}
	return p
}

// plain is for an application that gives Kafka's own names to its client.
func (e environment) plain() *Properties {
	p := new(Properties)
	for _, key := range sortedKeys(e) {
		if name := e[key].name; !springName.MatchString(name) && propertyName.MatchString(name) {
			p.Set(name, e[key].value)
		}
	}
	return p
}

// plainClients tells whose file this is by the names in it.
func plainClients(p *Properties, role Role) []Client {
	has := func(prefixes ...string) bool {
		return slices.ContainsFunc(p.names, func(name string) bool {
			return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
		})
	}
	own, override := string(role)+".", string(role)+".override."
	switch {
	case role == ServerRole:
		return []Client{{Values: p.under("")}}
	case p.isMirrorMakers():
		return mirrorClients(p)
	case has("connector.class"):
		return []Client{connectClient(p, "", own, override)}
	case has("config.connector.class"): // the JSON that Connect's REST API takes
		return []Client{connectClient(p, "", "config."+own, "config."+override)}
	case has("key.converter", "value.converter", "offset.storage.", "config.storage.topic"):
		return []Client{connectClient(p, "", own)}
	case has("application.id"):
		c := Client{Framework: "Kafka Streams", Prefix: own, Values: p.under("", own), Certain: true}
		c.force("enable.auto.commit", "false")
		if strings.HasPrefix(p.Get("processing.guarantee"), "exactly_once") {
			c.force("enable.idempotence", "true")
		}
		return []Client{c}
	}
	return []Client{{Values: p.under("", own, override)}}
}

// connectClient follows Connect's Worker, which gives its tasks' clients only
// prefixed names. The worker's own settings have the first prefix.
func connectClient(p *Properties, worker string, prefixes ...string) Client {
	c := Client{Framework: "Kafka Connect", Prefix: prefixes[len(prefixes)-1], Values: p.under(prefixes...), Certain: true,
		Defaults: map[string]string{"enable.auto.commit": "false", "enable.idempotence": "false", "max.in.flight.requests.per.connection": "1"}}
	if strings.EqualFold(p.Get(worker+"exactly.once.source.support"), "enabled") {
		c.force("enable.idempotence", "true")
	}
	return c
}

func (p *Properties) isMirrorMakers() bool {
	return slices.ContainsFunc(list(p.Get("clusters")), func(alias string) bool { return p.Get(alias+".bootstrap.servers") != "" })
}

// mirrorClients follows MirrorMakerConfig. Each flow is a Connect worker that
// writes with its target cluster's settings, and whose consumer never commits.
func mirrorClients(p *Properties) (clients []Client) {
	aliases := make(map[string]bool)
	for _, alias := range list(p.Get("clusters")) {
		aliases[alias] = true
	}
	for _, name := range p.names {
		flow, isSwitch := strings.CutSuffix(name, ".enabled")
		_, target, _ := strings.Cut(flow, "->")
		if !isSwitch || !aliases[target] || strings.EqualFold(p.values[name], "false") {
			continue
		}
		if len(clients) == maxDocuments {
			clients[0].Unread = []string{"the file has too many flows, and the later ones are not read"}
			break
		}
		c := connectClient(p, target+".", target+".producer.", flow+".producer.override.")
		c.Framework, c.Variant, c.Prefix = "MirrorMaker", "flow "+flow, target+".producer."
		c.force("enable.auto.commit", "false")
		clients = append(clients, c)
	}
	if len(clients) == 0 {
		return []Client{{}}
	}
	return clients
}

// force is for a setting that the framework decides, whatever the file says.
func (c *Client) force(name, value string) {
	if delete(c.Values, name); c.Defaults == nil {
		c.Defaults = make(map[string]string)
	}
	c.Defaults[name] = value
}

// under collects the properties that have one of the prefixes. A later prefix wins.
func (p *Properties) under(prefixes ...string) map[string]Value {
	values := make(map[string]Value)
	for _, prefix := range prefixes {
		for name, text := range p.values {
			if bare, ok := strings.CutPrefix(name, prefix); ok {
				values[bare] = Value{Text: text, Spelling: name, Placeholder: placeholderIn(name, text)}
			}
		}
	}
	return values
}
