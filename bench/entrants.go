package main

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/evenkeel/evenkeel/bench/internal/job"
)

const (
	evenkeel   = "evenkeel"
	command    = "evenkeel produce"
	floor      = "floor"
	franz      = "franz-go"
	librdkafka = "confluent-kafka-go"
	java       = "java"
	kcat       = "kcat"
	parallel   = "parallel-consumer"
)

// defaultCodec leaves evenkeel its own codec. Others start from the same one, and may choose.
const defaultCodec = "default"

// entrant is a client with one choice of settings.
type entrant struct {
	client  string
	variant string // names the choice, unless the client has only one in its row
	tuned   bool
	found   tuning   // by the search, or by the row
	tunes   []string // JSON to lay over the job after that, in order
	once    bool     // so far from the others that one round is enough
}

func (e entrant) String() string { return strings.TrimSuffix(e.client+", "+e.variant, ", ") }

func (e entrant) isCommand() bool { return e.client == kcat || e.client == command }

func atDefaults(clients ...string) (entrants []entrant) {
	for _, client := range clients {
		entrants = append(entrants, entrant{client: client, variant: "defaults"})
	}
	return entrants
}

func tuned(clients ...string) (entrants []entrant) {
	for _, client := range clients {
		entrants = append(entrants, entrant{client: client, variant: "tuned", tuned: true})
	}
	return entrants
}

func once(entrants []entrant) []entrant {
	for i := range entrants {
		entrants[i].once = true
	}
	return entrants
}

// withTunes enters each entrant once more for each of the user's tunings.
func withTunes(entrants []entrant, tunes []string) (all []entrant) {
	for _, e := range entrants {
		all = append(all, e)
		for _, tune := range tunes {
			again := e
			again.variant, again.tunes = e.variant+" "+tune, append(slices.Clone(e.tunes), tune)
			all = append(all, again)
		}
	}
	return all
}

func overlay(j *job.Job, text string) error {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	return decoder.Decode(j)
}

// job returns the row's job as this entrant does it.
func (e entrant) job(r row) job.Job {
	j := r.job
	j.Client, j.Tuned = e.client, e.tuned
	if j.Codec == defaultCodec && e.client != evenkeel {
		j.Codec = "snappy"
	}
	if e.tuned && r.tune != nil {
		r.tune(&j, r)
	}
	for _, tune := range append([]string{e.found.String()}, e.tunes...) {
		_ = overlay(&j, tune) // the flag, loadTunings and a test have checked them
	}
	j.BufferRecords = cmp.Or(j.BufferRecords, j.BufferBytes/(r.corpus.meanValueBytes()+32))
	var properties map[string]string
	switch e.client {
	case java:
		properties = javaProperties(j)
	case librdkafka, kcat:
		properties = librdkafkaProperties(j)
	case parallel:
		properties = consumerProperties(j)
	default:
		properties = commonProperties(j)
	}
	maps.Copy(properties, j.Properties)
	j.Properties = properties
	return j
}

// forThroughput is where the search starts.
func forThroughput(j *job.Job, r row) {
	j.LingerMillis, j.BatchBytes, j.BufferBytes = 100, 1_000_000, 64<<20
	j.GCPercent, j.Reuse, j.JVM = 400, job.Pool, largeNursery
	if j.Client == java {
		// It allocates a whole batch for each partition that has a record.
		j.BatchBytes = min(j.BatchBytes, j.BufferBytes/2/int(r.partitions))
	}
}

// forFaults has a peer give up on the sick broker's records before they fill
// its memory, which is the only way that it has to keep the others moving.
func forFaults(j *job.Job, r row) {
	forThroughput(j, r)
	j.LingerMillis, j.DeliveryTimeout = 10, 2*time.Second
	if j.Client == java {
		j.BatchBytes = 128 << 10
	}
}

func forConsuming(j *job.Job, _ row) {
	j.BufferRecords, j.Concurrency, j.HandlerBatch, j.JVM = 20_000, 2, 1000, largeNursery
}

func millis(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

// commonProperties are those that Java, librdkafka and `evenkeel produce` share.
func commonProperties(j job.Job) map[string]string {
	p := map[string]string{
		"bootstrap.servers": strings.Join(j.Brokers, ","),
		"acks":              "all", "enable.idempotence": "true", "compression.type": cmp.Or(j.Codec, "none"),
	}
	if j.Tuned {
		p["linger.ms"] = strconv.Itoa(j.LingerMillis)
	}
	if j.BatchBytes > 0 {
		p["batch.size"] = strconv.Itoa(j.BatchBytes)
	}
	if j.InFlight > 0 {
		p["max.in.flight.requests.per.connection"] = strconv.Itoa(j.InFlight)
	}
	if j.DeliveryTimeout > 0 {
		p["delivery.timeout.ms"], p["request.timeout.ms"] = millis(j.DeliveryTimeout), millis(j.DeliveryTimeout/2)
	}
	return p
}

func javaProperties(j job.Job) map[string]string {
	p := commonProperties(j)
	if j.Tuned {
		p["send.buffer.bytes"], p["enable.metrics.push"], p["metric.reporters"] = "-1", "false", ""
	}
	if j.BufferBytes > 0 {
		p["buffer.memory"], p["max.request.size"] = strconv.Itoa(j.BufferBytes), strconv.Itoa(16<<20)
	}
	if j.Level != 0 {
		p["compression."+j.Codec+".level"] = strconv.Itoa(j.Level)
	}
	return p
}

func librdkafkaProperties(j job.Job) map[string]string {
	p := commonProperties(j)
	p["partitioner"], p["log_level"] = "murmur2_random", "0"
	if j.Tuned {
		p["socket.nagle.disable"] = "true"
	}
	if j.BufferBytes > 0 {
		p["queue.buffering.max.kbytes"] = strconv.Itoa(j.BufferBytes >> 10)
		p["queue.buffering.max.messages"] = strconv.Itoa(j.BufferRecords)
		p["batch.num.messages"] = "1000000"
	}
	if j.Level != 0 {
		p["compression.level"] = strconv.Itoa(j.Level)
	}
	return p
}

func consumerProperties(j job.Job) map[string]string {
	p := map[string]string{
		"bootstrap.servers": strings.Join(j.Brokers, ","), "group.id": j.Group,
		"enable.auto.commit": "false", "auto.offset.reset": "earliest",
	}
	if j.Tuned {
		p["max.poll.records"], p["receive.buffer.bytes"], p["enable.metrics.push"] = "5000", "-1", "false"
	}
	return p
}
