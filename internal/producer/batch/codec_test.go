package batch

import (
	"fmt"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/producer/codec"
	"github.com/evenkeel/evenkeel/internal/workload"
)

// BenchmarkCodecs encodes and seals batches of access-log lines. It is the basis of the default codec.
func BenchmarkCodecs(b *testing.B) {
	names := []string{"none", "gzip", "snappy", "lz4", "zstd"}
	codecs := []kgo.Compressor{nil, codec.Gzip(), codec.Snappy(), codec.LZ4(), codec.Zstd(zstd.SpeedFastest)}
	for _, count := range []int{20, 2000} {
		requests, records := workload.New(1), make([]Record, 20_000)
		for i := range records {
			key, line := requests.Next()
			records[i] = Record{Key: key, Value: append([]byte{}, line...)}
		}
		for i, compressor := range codecs {
			b.Run(fmt.Sprintf("%d-records/%s", count, names[i]), func(b *testing.B) {
				buf, next, plain, packed := make([]byte, 1<<20), 0, 0, 0
				for b.Loop() {
					batch := New(buf)
					for ; batch.Count() < count; next++ {
						r := &records[next%len(records)]
						batch.Append(r, r.BodySize())
					}
					if compressor != nil {
						batch.Compress(compressor)
					}
					plain, packed = plain+batch.Size(), packed+batch.Stamp(NoStamp)
				}
				b.ReportMetric(float64(b.Elapsed())/float64(next), "ns/record")
				b.ReportMetric(float64(plain)/float64(packed), "ratio")
			})
		}
	}
}
