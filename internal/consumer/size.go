package consumer

import (
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// unknownExpansion makes the first fetch small.
const unknownExpansion = 64

// fetchSizer keeps a fetch, which a window always takes whole, well below the
// window's share of memory. Kafka's limits count packed bytes: 1 MB of small,
// well compressed records can take 50 MB once unpacked.
type fetchSizer struct {
	mu               sync.Mutex
	packed, unpacked float64 // bytes of recent batches
}

// OnFetchBatchRead is franz-go's hook.
func (s *fetchSizer) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	const batchHeaderBytes, fading = 61, 0.95
	s.mu.Lock()
	defer s.mu.Unlock()
	s.packed = s.packed*fading + float64(batch.CompressedBytes+batchHeaderBytes)
	s.unpacked = s.unpacked*fading + float64(dispatch.Footprint(batch.NumRecords, batch.UncompressedBytes))
}

// limits are for one broker's response, and for each partition in it.
func (s *fetchSizer) limits(memoryBytes, partitions int) (total, each int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	expansion := float64(unknownExpansion)
	if s.packed > 0 {
		expansion = max(s.unpacked/s.packed, 1)
	}
	const least = 4 << 10
	total = int32(min(max(float64(memoryBytes/4)/expansion, least), 16<<20))
	return total, min(max(total/int32(partitions), least), 1<<20)
}
