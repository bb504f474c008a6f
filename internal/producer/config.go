package producer

import (
	"cmp"
	"log/slog"
	"math"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/storage"
	"github.com/evenkeel/evenkeel/route"
)

const (
	mebibyte = 1 << 20

	// LargestBatch keeps a request under a broker's socket.request.max.bytes, 100 MiB by default.
	LargestBatch = 96 * mebibyte
	// LongestName is Kafka's limit for a topic's name.
	LongestName = 249
	// RefreshGap is the pace of asking for metadata while anything is amiss.
	RefreshGap = 150 * time.Millisecond
)

// The values of Config.Acks, as they go on the wire.
const (
	AcksAll    int16 = -1
	AcksNone   int16 = 0
	AcksLeader int16 = 1
)

// StallPolicy has the values of evenkeel.StallPolicy, but for the default.
type StallPolicy int

const (
	StallReject StallPolicy = iota + 1
	StallWait
	StallReroute
	StallSpool
)

// Config is an evenkeel.ProducerConfig that has its defaults and is valid. The
// fields are explained there.
type Config struct {
	Brokers    []string
	Connection cluster.Connection

	Routing      route.Config
	TopicRouting map[string]route.Config
	FollowLag    string

	Rack           string // empty unless it is preferred
	UseSlowBrokers bool

	OnStall      StallPolicy
	TopicOnStall map[string]StallPolicy // zero stands for OnStall
	SpoolDir     string
	Disk         storage.Disk // nil but in tests
	SpoolBytes   int64

	OnFailure, OnSuccess func(Result)

	Acks        int16
	Compressor  kgo.Compressor // nil for none
	Zstd        bool           // the codec is zstd, which needs a newer broker
	CodecChosen bool           // by the user, so that we may not fall back from it

	Linger                                                time.Duration
	BatchBytes, MaxRecordBytes, RequestBytes, MemoryBytes int
	DeliveryTimeout, RequestTimeout, MetadataInterval     time.Duration

	Logger *slog.Logger

	// Stalled makes the public error for a record that a stalled lane refuses.
	Stalled func(topic string, partition, broker int32, cause error) error
}

// LargestRecord is the most that one record may take of this much memory.
func LargestRecord(memoryBytes int) int { return min(memoryBytes/4, LargestBatch) }

func (c *Config) spools() bool { return c.SpoolDir != "" }

func (c *Config) routing(topic string) route.Config {
	if routing, ok := c.TopicRouting[topic]; ok {
		return routing
	}
	return c.Routing
}

func (c *Config) policy(topic string) StallPolicy { return cmp.Or(c.TopicOnStall[topic], c.OnStall) }

// partOverhead bounds what a batch adds to a request beside itself and its topic's name.
const partOverhead = 32

// requestRoom is what RequestBytes leaves for the parts of a request.
func (c *Config) requestRoom() int {
	const header = 40 // and the client id, if it is not our own
	if c.RequestBytes == 0 {
		return math.MaxInt
	}
	return c.RequestBytes - header - len(c.Connection.ClientID)
}
