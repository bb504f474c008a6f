package consumer

import (
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// unknownExpansion makes the first fetch small.
const unknownExpansion = 64

var errNoRoom = errors.New("no room to unpack more")

// fetchSizer keeps what franz-go has unpacked, and we have not polled, to a part
// of the memory. Kafka's limits count packed bytes, and 1 MB of those can unpack
// to 1 GB. So it sizes fetches by what recent ones became, and where that proves
// wrong it refuses to unpack the rest, which franz-go then fetches again.
type fetchSizer struct {
	memoryBytes  int
	windowBytes  func() int
	decompressor kgo.Decompressor
	hugeTurn     sync.Mutex // is taken before mu

	mu               sync.Mutex     // guards what follows
	packed, unpacked float64        // bytes of recent batches
	brokers          map[int32]bool // those that have given records
	unpolled         map[topicPartition]int
	allUnpolled      int
	decoding         int // unpacked, and not yet known by partition
}

func newFetchSizer(memoryBytes int, windowBytes func() int) *fetchSizer {
	return &fetchSizer{
		memoryBytes: memoryBytes, windowBytes: windowBytes, decompressor: kgo.DefaultDecompressor(),
		brokers: map[int32]bool{}, unpolled: map[topicPartition]int{},
	}
}

// OnFetchBatchRead is franz-go's hook.
func (s *fetchSizer) OnFetchBatchRead(broker kgo.BrokerMetadata, topic string, partition int32, batch kgo.FetchBatchMetrics) {
	const batchHeaderBytes, fading = 61, 0.95
	if batch.NumRecords == 0 {
		return // it was refused, or compaction has emptied it
	}
	bytes := dispatch.Footprint(batch.NumRecords, batch.UncompressedBytes)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.packed = s.packed*fading + float64(batch.CompressedBytes+batchHeaderBytes)
	s.unpacked = s.unpacked*fading + float64(bytes)
	s.brokers[broker.NodeID] = true
	s.unpolled[topicPartition{topic, partition}] += bytes
	s.allUnpolled += bytes
	if batch.CompressionType != 0 {
		s.decoding = max(s.decoding-batch.UncompressedBytes, 0)
	}
}

// Decompress is franz-go's hook. Batches that may be huge go one at a time, and
// only while the windows have room.
func (s *fetchSizer) Decompress(packed []byte, codec kgo.CompressionCodecType) ([]byte, error) {
	s.mu.Lock()
	huge := float64(len(packed))*s.expansionLocked() > float64(s.memoryBytes/4)
	s.mu.Unlock()
	if huge {
		s.hugeTurn.Lock()
		defer s.hugeTurn.Unlock()
	}
	if s.count(0) >= s.memoryBytes/4 || huge && s.windowBytes() >= s.memoryBytes {
		return nil, errNoRoom
	}
	unpacked, err := s.decompressor.Decompress(packed, codec)
	s.count(len(unpacked))
	return unpacked, err
}

// count adds bytes that are being decoded, and returns all that are not polled.
func (s *fetchSizer) count(decoding int) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.decoding += decoding
	return s.decoding + s.allUnpolled
}

func (s *fetchSizer) expansionLocked() float64 {
	if s.packed == 0 {
		return unknownExpansion
	}
	return max(s.unpacked/s.packed, 1)
}

// polled stops counting a partition's records.
func (s *fetchSizer) polled(id topicPartition) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.allUnpolled -= s.unpolled[id]
	delete(s.unpolled, id)
}

// refused follows a poll with errNoRoom. It counts afresh, since franz-go drops
// the records of paused and revoked partitions without a word.
func (s *fetchSizer) refused() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.allUnpolled, s.decoding = 0, 0
	clear(s.unpolled)
}

// limits are for one broker's response, and for each partition in it.
func (s *fetchSizer) limits(partitions int) (total, each int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	const least = 1 << 10
	all := int(min(float64(s.memoryBytes/6)/s.expansionLocked(), 64<<20))
	return int32(min(max(all/max(len(s.brokers), 1), least), 16<<20)), int32(min(max(all/partitions, least), 1<<20))
}
