package evenkeel

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer"
	"github.com/evenkeel/evenkeel/internal/producer/codec"
	"github.com/evenkeel/evenkeel/route"
)

// ProducerConfig configures a [Producer]. Only Brokers is required: the zero
// value of every other field is its safe default.
type ProducerConfig struct {
	// Brokers are host:port addresses of some of the cluster's brokers.
	Brokers    []string
	Connection Connection

	// Routing says where records go. TopicRouting replaces it for the topics
	// that it names. Their functions run under the producer's lock: they must
	// be quick and must not call the producer.
	Routing      route.Config
	TopicRouting map[string]route.Config

	// FollowLag names a consumer group. Records that are free to move then go
	// where that group will reach them soonest, instead of in equal numbers to
	// each partition. It needs Describe on the group, and costs each topic one
	// request a second to each leader and to the group's coordinator.
	FollowLag string

	// Rack is Kafka's client.rack. With PreferRack, records that are free to move
	// go to leaders that have it as their broker.rack, for as long as that gives
	// no partition more than [route.ZoneImbalance] times the topic's mean. That
	// costs each topic one request a second to each leader.
	Rack       string
	PreferRack bool

	// UseSlowBrokers gives a broker that is slower than the others its full share
	// of the records that are free to move. By default they avoid it, which
	// lowers their latency and makes the topic less even.
	UseSlowBrokers bool

	// OnStall says what becomes of pinned records whose partition has stalled.
	// The default is [StallSpool] if SpoolDir is set, else [StallReject].
	// TopicOnStall replaces it for the topics that it names.
	OnStall      StallPolicy
	TopicOnStall map[string]StallPolicy

	// SpoolDir is the spool's directory, which one producer has to itself.
	// Records that an earlier one left there are sent first.
	SpoolDir string

	// SpoolBytes caps the spool. Default 4 GiB, least 1 MiB.
	SpoolBytes int64

	// OnFailure is called for each accepted record that was not acknowledged
	// or spooled; without it, failures are logged. OnSuccess, if set, is called
	// for each acknowledged one. Calls come one at a time, in each partition's
	// order, and hold memory while they wait: they must not call Flush or Close,
	// or Send without a deadline.
	OnFailure func(Result)
	OnSuccess func(Result)

	Acks        Acks
	Compression Compression

	// Linger is how long a record may wait for others to share its batch.
	// Default 5 ms; negative means not at all. SendSync, Flush and a Receipt's
	// Wait end it.
	Linger time.Duration

	// BatchBytes caps a batch before compression. Default 1,000,000, or the
	// topic's max.message.bytes if that is lower.
	BatchBytes int

	// MaxRecordBytes is the largest record that Send accepts, measured as a
	// batch of one before compression. The default is the topic's
	// max.message.bytes, up to a quarter of MemoryBytes.
	MaxRecordBytes int

	// RequestBytes caps a produce request, and so a batch and a record too, for
	// a service that takes less than Kafka does. Default 4 MB for a request of
	// several batches, least 1 KiB.
	RequestBytes int

	// MemoryBytes caps the buffers that hold records, over all topics, with those that are kept for reuse.
	// Default 64 MiB, least 1 MiB.
	MemoryBytes int

	// DeliveryTimeout is how long a record may wait for its acknowledgement
	// before it fails. Default 2 minutes. With a spool, records do not expire;
	// it is then how long Close waits without any progress.
	DeliveryTimeout time.Duration

	// RequestTimeout is how long a silent connection is kept before it is
	// replaced. Default 15 s, least 2 s.
	RequestTimeout time.Duration

	// MetadataInterval is how often a healthy producer looks for new
	// partitions and leaders. Default 5 s.
	MetadataInterval time.Duration

	// Logger hears of each change of state once. Default [slog.Default].
	Logger *slog.Logger
}

// Acks says which replicas must have a record before it counts as stored.
type Acks int

const (
	// AcksAll waits for every in-sync replica, and retries are idempotent.
	AcksAll Acks = iota
	// AcksLeader waits for the leader alone. A failover can lose acknowledged
	// records, and a retry can store a record twice.
	AcksLeader
	// AcksNone counts a record as stored once it is written to the socket.
	AcksNone
)

// Compression is the codec of record batches.
type Compression int

// The codecs. A batch that does not shrink is sent uncompressed. The default is
// snappy, or none for a service that refuses it.
const (
	CompressionDefault Compression = iota
	CompressionNone
	CompressionGzip
	CompressionSnappy
	CompressionLZ4
	CompressionZstd
)

// compressor returns nil for none.
func (c Compression) compressor() kgo.Compressor {
	switch c {
	case CompressionNone:
		return nil
	case CompressionGzip:
		return codec.Gzip()
	case CompressionLZ4:
		return codec.LZ4()
	case CompressionZstd:
		return codec.Zstd(zstd.SpeedFastest) // on logs and JSON, a quarter less CPU than the next level for 1 to 5% more bytes
	default:
		return codec.Snappy()
	}
}

// StallPolicy says what becomes of a pinned record whose partition has stalled.
// Records that are free to move leave a stalled partition under every policy.
type StallPolicy int

const (
	// StallDefault is StallSpool with a SpoolDir and StallReject without.
	StallDefault StallPolicy = iota
	// StallReject fails Send with a [*StalledError] once the partition's memory is used.
	StallReject
	// StallWait blocks Send until there is room or its context ends.
	StallWait
	// StallReroute sends the key to a healthy stand-in until its home recovers.
	// That gives up the key's order. With a SpoolDir it does so as soon as the
	// partition stalls, and what cannot move goes to the spool.
	StallReroute
	// StallSpool keeps the partition's records on disk and replays them in order.
	StallSpool
)

const mebibyte = 1 << 20

func (c ProducerConfig) withDefaults() ProducerConfig {
	if c.OnStall == StallDefault {
		c.OnStall = StallReject
		if c.SpoolDir != "" {
			c.OnStall = StallSpool
		}
	}
	c.SpoolBytes = cmp.Or(c.SpoolBytes, 4<<30)
	c.Linger = max(cmp.Or(c.Linger, 5*time.Millisecond), 0)
	c.MemoryBytes = cmp.Or(c.MemoryBytes, 64*mebibyte)
	c.BatchBytes = cmp.Or(c.BatchBytes, 1_000_000)
	c.DeliveryTimeout = cmp.Or(c.DeliveryTimeout, 2*time.Minute)
	c.RequestTimeout = cmp.Or(c.RequestTimeout, 15*time.Second)
	c.MetadataInterval = cmp.Or(c.MetadataInterval, 5*time.Second)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	c.TopicRouting = maps.Clone(c.TopicRouting)
	return c
}

// validate reports every problem of a config that has its defaults.
func (c ProducerConfig) validate() error {
	var problems []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	check(len(c.Brokers) > 0 && !slices.Contains(c.Brokers, ""), "Brokers is %q: give at least one host:port, and no empty one", c.Brokers)
	check(c.Acks >= AcksAll && c.Acks <= AcksNone, "Acks is %d: use AcksAll, AcksLeader or AcksNone", c.Acks)
	check(c.Compression >= CompressionDefault && c.Compression <= CompressionZstd, "Compression is %d: use one of its constants", c.Compression)
	checkPolicy := func(field string, policy StallPolicy) {
		check(policy >= StallReject && policy <= StallSpool, "%s is %d: use one of its constants", field, policy)
		check(policy != StallSpool || c.SpoolDir != "", "%s is StallSpool, which needs a SpoolDir", field)
		check(policy == StallSpool || policy == StallReroute || c.SpoolDir == "", "SpoolDir is set, but %s is not StallSpool or StallReroute", field)
	}
	checkPolicy("OnStall", c.OnStall)
	for _, name := range slices.Sorted(maps.Keys(c.TopicOnStall)) {
		checkPolicy(fmt.Sprintf("TopicOnStall[%q]", name), cmp.Or(c.TopicOnStall[name], c.OnStall))
	}
	check(c.SpoolDir == "" || c.Acks != AcksNone, "a spool needs acknowledgements to know what is delivered, but Acks is AcksNone")
	check(c.SpoolBytes >= mebibyte, "SpoolBytes is %d: the least is %d", c.SpoolBytes, mebibyte)
	check(c.MemoryBytes >= mebibyte, "MemoryBytes is %d: the least is %d", c.MemoryBytes, mebibyte)
	check(c.BatchBytes > 0 && c.BatchBytes <= producer.LargestBatch, "BatchBytes is %d: it must be from 1 to %d", c.BatchBytes, producer.LargestBatch)
	check(c.MaxRecordBytes == 0 || c.MaxRecordBytes > 0 && c.MaxRecordBytes <= producer.LargestRecord(c.MemoryBytes),
		"MaxRecordBytes is %d: it must be from 1 to %d (a quarter of MemoryBytes, and at most 96 MiB)", c.MaxRecordBytes, producer.LargestRecord(c.MemoryBytes))
	check(c.RequestBytes == 0 || c.RequestBytes >= 1<<10, "RequestBytes is %d: the least is 1024", c.RequestBytes)
	check(c.DeliveryTimeout > c.Linger, "DeliveryTimeout is %v: it must be longer than Linger, %v", c.DeliveryTimeout, c.Linger)
	check(c.RequestTimeout >= 2*time.Second, "RequestTimeout is %v: the least is 2s", c.RequestTimeout)
	check(c.MetadataInterval >= producer.RefreshGap, "MetadataInterval is %v: the least is %v", c.MetadataInterval, producer.RefreshGap)
	check(c.FollowLag == "" || c.Routing.Strategy == route.ByKey || len(c.TopicRouting) > 0,
		"FollowLag steers spreading, which strategy %v does not use", c.Routing.Strategy)
	check(!c.PreferRack || c.Rack != "", "PreferRack needs Rack (client.rack) to say which rack this producer is in")
	check(!c.PreferRack || c.Routing.Strategy == route.ByKey || len(c.TopicRouting) > 0,
		"PreferRack steers spreading, which strategy %v does not use", c.Routing.Strategy)
	err := c.Routing.Validate()
	check(err == nil, "Routing: %w", err)
	for _, name := range slices.Sorted(maps.Keys(c.TopicRouting)) {
		err := c.TopicRouting[name].Validate()
		check(err == nil, "TopicRouting[%q]: %w", name, err)
	}
	return errors.Join(problems...)
}

// forEngine converts a config that has its defaults and is valid.
func (c ProducerConfig) forEngine(compressor kgo.Compressor) producer.Config {
	policies := map[string]producer.StallPolicy{}
	for name, policy := range c.TopicOnStall {
		policies[name] = producer.StallPolicy(policy)
	}
	if !c.PreferRack {
		c.Rack = ""
	}
	return producer.Config{
		Brokers: c.Brokers, Connection: cluster.Connection(c.Connection),
		Routing: c.Routing, TopicRouting: c.TopicRouting, FollowLag: c.FollowLag, Rack: c.Rack, UseSlowBrokers: c.UseSlowBrokers,
		OnStall: producer.StallPolicy(c.OnStall), TopicOnStall: policies, SpoolDir: c.SpoolDir, SpoolBytes: c.SpoolBytes,
		OnFailure: engineCallback(c.OnFailure), OnSuccess: engineCallback(c.OnSuccess),
		Acks:       [...]int16{AcksAll: producer.AcksAll, AcksLeader: producer.AcksLeader, AcksNone: producer.AcksNone}[c.Acks],
		Compressor: compressor, Zstd: c.Compression == CompressionZstd, CodecChosen: c.Compression != CompressionDefault,
		Linger: c.Linger, BatchBytes: c.BatchBytes, MaxRecordBytes: c.MaxRecordBytes, RequestBytes: c.RequestBytes, MemoryBytes: c.MemoryBytes,
		DeliveryTimeout: c.DeliveryTimeout, RequestTimeout: c.RequestTimeout, MetadataInterval: c.MetadataInterval,
		Logger: c.Logger,
		Stalled: func(topic string, partition, broker int32, cause error) error {
			return &StalledError{Topic: topic, Partition: partition, Broker: broker, Cause: cause}
		},
	}
}
