package clientprops

import (
	"errors"
	"math"
	"time"

	"github.com/evenkeel/evenkeel"
)

var producerSettings = []setting[evenkeel.ProducerConfig]{
	{"acks request.required.acks", func(c *evenkeel.ProducerConfig, v string) error {
		return oneOf(&c.Acks, v, map[string]evenkeel.Acks{
			"all": evenkeel.AcksAll, "-1": evenkeel.AcksAll, "1": evenkeel.AcksLeader, "0": evenkeel.AcksNone,
		})
	}},
	{"compression.type compression.codec", func(c *evenkeel.ProducerConfig, v string) error {
		return oneOf(&c.Compression, v, map[string]evenkeel.Compression{
			"none": evenkeel.CompressionNone, "gzip": evenkeel.CompressionGzip, "snappy": evenkeel.CompressionSnappy,
			"lz4": evenkeel.CompressionLZ4, "zstd": evenkeel.CompressionZstd,
		})
	}},
	{"linger.ms queue.buffering.max.ms", func(c *evenkeel.ProducerConfig, v string) error {
		err := milliseconds(&c.Linger, v, 0)
		if c.Linger == 0 {
			c.Linger = -1 // zero would mean the default
		}
		return err
	}},
	{"batch.size", func(c *evenkeel.ProducerConfig, v string) error { return integer(&c.BatchBytes, v, 1) }},
	{"max.request.size message.max.bytes", func(c *evenkeel.ProducerConfig, v string) error {
		err := integer(&c.MaxRecordBytes, v, 1)
		c.RequestBytes = max(c.MaxRecordBytes, 1<<10)
		return err
	}},
	{"delivery.timeout.ms message.timeout.ms", func(c *evenkeel.ProducerConfig, v string) error {
		err := milliseconds(&c.DeliveryTimeout, v, 0)
		if c.DeliveryTimeout == 0 {
			c.DeliveryTimeout = forever // as in librdkafka
		}
		return err
	}},
	{"request.timeout.ms", func(c *evenkeel.ProducerConfig, v string) error {
		return milliseconds(&c.RequestTimeout, v, 2*time.Second)
	}},
	{"metadata.max.age.ms topic.metadata.refresh.interval.ms", func(c *evenkeel.ProducerConfig, v string) error {
		return milliseconds(&c.MetadataInterval, v, 100*time.Millisecond)
	}},
	{"client.rack", func(c *evenkeel.ProducerConfig, v string) error { c.Rack = v; return nil }},
	{"partitioner.rack.aware", func(c *evenkeel.ProducerConfig, v string) error { return boolean(&c.PreferRack, v) }},
	{"partitioner.adaptive.partitioning.enable", func(c *evenkeel.ProducerConfig, v string) error {
		return oneOf(&c.UseSlowBrokers, v, map[string]bool{"true": false, "false": true})
	}},
	{"enable.idempotence", checkIdempotence}, // after acks
	{"partitioner.ignore.keys", func(_ *evenkeel.ProducerConfig, v string) error {
		return oneOf(new(bool), v, map[string]bool{"false": false})
	}},
}

// checkIdempotence has nothing to set: idempotence goes with acks=all.
func checkIdempotence(c *evenkeel.ProducerConfig, value string) error {
	var wanted bool
	switch err := boolean(&wanted, value); {
	case err != nil:
		return err
	case wanted && c.Acks != evenkeel.AcksAll:
		return errors.New("true needs acks=all")
	case !wanted && c.Acks == evenkeel.AcksAll:
		return errors.New("false is not supported with acks=all, which is always idempotent; remove it or set it to true")
	}
	return nil
}

// memoryNames are aliases with different units, so producerSettings cannot hold them.
var memoryNames = []string{"buffer.memory", "queue.buffering.max.kbytes"}

func (p *Properties) setMemory(bytes *int) (err error) {
	name, value, _ := p.Lookup(memoryNames...)
	switch name {
	case "buffer.memory":
		err = integer(bytes, value, 1<<20)
	case "queue.buffering.max.kbytes":
		err = integer(bytes, value, 1<<10)
		*bytes = min(*bytes, math.MaxInt>>10) << 10
	}
	return named(name, err)
}

var retryNames = []string{"retries", "message.send.max.retries"}

// checkRetries allows for our retrying until the delivery timeout, whatever the
// count. Zero is different in kind: it asks that nothing be sent twice.
func (p *Properties) checkRetries() (warnings []string, err error) {
	name, value, ok := p.Lookup(retryNames...)
	if !ok {
		return nil, nil
	}
	var retries int
	switch err := integer(&retries, value, 0); {
	case err != nil:
		return nil, named(name, err)
	case retries == 0:
		return nil, errors.New(name + ": 0 is not supported; a record is retried until delivery.timeout.ms")
	case retries < math.MaxInt32:
		warnings = []string{name + " sets no limit: a record is retried until delivery.timeout.ms"}
	}
	return warnings, nil
}

// Producer returns the config, and warnings about properties that have no effect.
func (p *Properties) Producer() (evenkeel.ProducerConfig, []string, error) {
	warnings, leftErr := p.leftovers(namesOf(producerSettings), memoryNames, retryNames, consumerNames)
	retryWarnings, retryErr := p.checkRetries()
	connection, connErr := p.connection()
	config := evenkeel.ProducerConfig{Brokers: p.Brokers(), Connection: connection}
	err := errors.Join(leftErr, retryErr, connErr, applySettings(p, producerSettings, &config), p.setMemory(&config.MemoryBytes))
	return config, append(warnings, retryWarnings...), err
}
