package clientprops

import (
	"errors"
	"time"

	"github.com/evenkeel/evenkeel"
)

var consumerSettings = []setting[evenkeel.ConsumerConfig]{
	{"group.id", func(c *evenkeel.ConsumerConfig, v string) error { c.Group = v; return nil }},
	{"group.instance.id", func(c *evenkeel.ConsumerConfig, v string) error { c.InstanceID = v; return nil }},
	{"session.timeout.ms", func(c *evenkeel.ConsumerConfig, v string) error {
		return milliseconds(&c.SessionTimeout, v, 100*time.Millisecond)
	}},
	{"auto.commit.interval.ms", func(c *evenkeel.ConsumerConfig, v string) error {
		return milliseconds(&c.CommitInterval, v, time.Millisecond)
	}},
	{"isolation.level", func(c *evenkeel.ConsumerConfig, v string) error {
		return oneOf(&c.ReadUncommitted, v, map[string]bool{"read_committed": false, "read_uncommitted": true})
	}},
	{"auto.offset.reset", func(c *evenkeel.ConsumerConfig, v string) error {
		return oneOf(&c.Reset, v, map[string]evenkeel.OffsetReset{
			"earliest": evenkeel.ResetEarliest, "smallest": evenkeel.ResetEarliest, "beginning": evenkeel.ResetEarliest,
			"latest": evenkeel.ResetLatest, "largest": evenkeel.ResetLatest, "end": evenkeel.ResetLatest,
			"none": evenkeel.ResetNone, "error": evenkeel.ResetNone,
		})
	}},
	{"group.protocol", func(c *evenkeel.ConsumerConfig, v string) error {
		return oneOf(&c.ServerAssignment, v, map[string]bool{"classic": false, "consumer": true})
	}},
	{"client.rack", func(c *evenkeel.ConsumerConfig, v string) error { c.Rack = v; return nil }},
}

// commitNames choose between ways of committing, of which we have only one.
var commitNames = []string{"enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"}

// Consumer returns the config, and warnings about properties that have no effect.
func (p *Properties) Consumer() (evenkeel.ConsumerConfig, []string, error) {
	warnings, leftErr := p.leftovers(namesOf(consumerSettings), commitNames, producerNames, namesOf(producerSettings))
	for _, name := range commitNames {
		if _, _, ok := p.Lookup(name); ok {
			warnings = append(warnings, name+" has no effect: a group's offsets are always committed, and only for finished records")
		}
	}
	connection, connErr := p.connection()
	config := evenkeel.ConsumerConfig{Brokers: p.Brokers(), Connection: connection}
	err := errors.Join(leftErr, connErr, applySettings(p, consumerSettings, &config))
	return config, warnings, err
}
