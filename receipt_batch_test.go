package evenkeel_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/route"
)

// clientBatch encodes records with franz-go's types, as another client would.
func clientBatch(codec kgo.CompressionCodec, records []evenkeel.Record) []byte {
	b := kmsg.RecordBatch{Magic: 2, ProducerID: 77, FirstSequence: 5, NumRecords: int32(len(records)), LastOffsetDelta: int32(len(records) - 1)}
	for i, r := range records {
		if r.Time.IsZero() {
			r.Time = time.Now()
		}
		if b.MaxTimestamp = max(b.MaxTimestamp, r.Time.UnixMilli()); i == 0 {
			b.FirstTimestamp = r.Time.UnixMilli()
		}
		record := kmsg.Record{OffsetDelta: int32(i), TimestampDelta64: r.Time.UnixMilli() - b.FirstTimestamp, Key: r.Key, Value: r.Value}
		for _, h := range r.Headers {
			record.Headers = append(record.Headers, kmsg.Header(h))
		}
		record.Length = int32(len(record.AppendTo(nil)) - 1)
		b.Records = record.AppendTo(b.Records)
	}
	if compressor, _ := kgo.DefaultCompressor(codec); compressor != nil {
		packed, used := compressor.Compress(new(bytes.Buffer), b.Records)
		b.Records, b.Attributes = packed, int16(used)
	}
	return resealed(b.AppendTo(nil))
}

// resealed gives a batch the length and checksum of what it now holds.
func resealed(wire []byte) []byte {
	binary.BigEndian.PutUint32(wire[8:], uint32(len(wire)-12))
	binary.BigEndian.PutUint32(wire[17:], crc32.Checksum(wire[21:], crc32.MakeTable(crc32.Castagnoli)))
	return wire
}

func noise(size int) []byte {
	value := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(value)
	return value
}

func TestClientBatchesArriveUnchangedUnderEveryCodec(t *testing.T) {
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()}
	r := newRig(t, 1) // in real time, as zstd's finalizer cannot close a channel made in fake time
	config := r.complete(evenkeel.ProducerConfig{SpoolDir: t.TempDir(), Compression: evenkeel.CompressionNone})
	config.OnFailure = nil
	p := startProducer(t, config)
	small := nullsAndEmpties()
	large := append(nullsAndEmpties(), small[0])
	large[27].Value = noise(20_000)
	var sent []evenkeel.Record
	var kept []uint8
	for attribute, codec := range codecs {
		for _, records := range [][]evenkeel.Record{small, large} {
			receipt, err := p.SubmitBatch(t.Context(), rigTopic, 0, clientBatch(codec, records))
			mustSucceed(t, err)
			mustSucceed(t, receipt.Wait(t.Context()))
			sent = append(sent, records...)
			if at, err := receipt.Outcome(len(records) - 1); err != nil || at.Offset != int64(len(sent)-1) {
				t.Fatalf("record %d is said to be at %+v, %v", len(sent)-1, at, err)
			}
		}
		kept = append(kept, uint8(attribute))
	}
	var got []uint8
	for _, record := range r.stored() {
		if len(record.Value) == 20_000 {
			got = append(got, record.Attrs.CompressionType())
		}
	}
	if mustHoldExactly(t, r.stored(), sent); !slices.Equal(got, kept) {
		t.Errorf("the large batches are stored under codecs %v", got)
	}
}

func TestWholeBatchesPassThroughTheSpoolInOrderAndOnce(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		config := evenkeel.ProducerConfig{SpoolDir: t.TempDir()}
		p := r.producer(config)
		r.offer(p, 100, time.Second)
		r.LoseReplies(0)
		for i := range 40 {
			records := r.group(1 + i%2*20)
			records[0].Headers = []evenkeel.Header{{Key: "noise", Value: noise(i % 2 * 5000)}}
			if i == 30 { // it fits the topic only as it is
				records[0].Headers[0].Value = make([]byte, 3<<20)
			}
			_, err := p.SubmitBatch(t.Context(), rigTopic, 0, clientBatch([]kgo.CompressionCodec{kgo.Lz4Compression(), kgo.NoCompression()}[i%4/3], records))
			mustSucceed(t, err)
			r.offer(p, 50, 40*time.Millisecond)
		}
		mustSucceed(t, p.Close(within(t, time.Second)))
		r.Heal(0)
		r.finish(r.producer(config))
	})
}

func TestClientBatchSpreadsOnlyOnATopicThatAsksForIt(t *testing.T) {
	for _, spread := range []route.Spread{route.SpreadNone, route.SpreadAll} {
		withRig(t, 3, func(t *testing.T, r *rig) {
			r.relax(logcheck.Mode{ExemptMoved: true})
			p := r.producer(evenkeel.ProducerConfig{Routing: route.Config{Spread: spread}})
			g := submitted{records: r.group(900)}
			var err error
			g.receipt, err = p.SubmitBatch(t.Context(), rigTopic, 2, clientBatch(kgo.SnappyCompression(), g.records))
			mustSucceed(t, err)
			r.finish(p)
			if r.mustMatchLog(t, g); (p.Stats().Partitions[2].Acknowledged == 900) != (spread == route.SpreadNone) {
				t.Errorf("under %v: %+v", spread, p.Stats())
			}
		})
	}
}

func TestRefusalOfOneRecordFailsItsClientBatchAndNoOther(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.refuseRecords(kerr.InvalidRecord, func(record *kmsg.Record, _ int64) bool { return record.Key == nil })
		p := r.producer(evenkeel.ProducerConfig{})
		var groups []submitted
		for i, size := range []int{3, 3, 3, 100, 100} {
			g := submitted{records: r.group(size)}
			if i%2 == 1 {
				g.records[1].Key = nil
			}
			var err error
			g.receipt, err = p.SubmitBatch(t.Context(), rigTopic, 0, clientBatch(kgo.NoCompression(), g.records))
			mustSucceed(t, err)
			groups = append(groups, g)
		}
		mustFailWith(t, p.Close(t.Context()), evenkeel.ErrRefused, "103 records not written")
		if counts := r.mustMatchLog(t, groups...); counts[nil] != 106 {
			t.Errorf("outcomes: %v", counts)
		}
	})
}

func TestBadClientBatchesAreRefusedAtOnce(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{MemoryBytes: 4 << 20})
		edited := func(codec kgo.CompressionCodec, at int, value byte) []byte {
			wire := clientBatch(codec, nullsAndEmpties())
			wire[at] = value
			return wire
		}
		plain := kgo.NoCompression()
		for part, wire := range map[string][]byte{
			"length is wrong":     nil,
			"format is 1":         edited(plain, 16, 1),
			"checksum is wrong":   edited(plain, 70, 9),
			"a transaction":       resealed(edited(plain, 22, 0x10)),
			"codec is unknown":    resealed(edited(plain, 22, 6)),
			"count of records":    resealed(edited(plain, 60, 28)),
			"record 0 cannot":     resealed(edited(plain, 61, 0x7f)),
			"follow its last":     resealed(append(edited(plain, 0, 0), 0)),
			"does not decompress": resealed(edited(kgo.GzipCompression(), 61, 0)),
		} {
			_, err := p.SubmitBatch(t.Context(), rigTopic, 0, wire)
			mustFailWith(t, err, evenkeel.ErrMalformed, part)
		}
		bomb := []evenkeel.Record{{Value: make([]byte, 8<<20)}}
		for _, wire := range [][]byte{clientBatch(kgo.GzipCompression(), bomb), clientBatch(kgo.Lz4Compression(), bomb), clientBatch(plain, bomb)} {
			_, err := p.SubmitBatch(t.Context(), rigTopic, 0, wire)
			mustFailWith(t, err, evenkeel.ErrTooLarge, "1048576")
		}
		r.finish(p)
	})
}

func TestResultOfAClientBatchKeepsItsPartition(t *testing.T) {
	withRig(t, 8, func(t *testing.T, r *rig) {
		var failed []evenkeel.Record
		p := r.producer(evenkeel.ProducerConfig{OnFailure: func(f evenkeel.Result) { failed = append(failed, f.Record) }})
		for _, size := range []int{2, 50} {
			failed = nil
			r.failProduce(7, kerr.TopicAuthorizationFailed, 1)
			_, err := p.SubmitBatch(t.Context(), rigTopic, 7, clientBatch(kgo.NoCompression(), r.group(size)))
			mustSucceed(t, errors.Join(err, p.Flush(t.Context())))
			if at, err := p.SendSync(t.Context(), failed[0]); err != nil || at.Partition != 7 {
				t.Errorf("batch of %d: sent again, it went to %+v, %v", size, at, err)
			}
		}
	})
}

func TestSplitNeverCutsThroughAClientBatch(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.interceptBatches(func(b *kmsg.RecordBatch) (*kerr.Error, []int32) {
			if b.NumRecords > 5 {
				return kerr.MessageTooLarge, nil
			}
			return nil, nil
		})
		p := r.producer(evenkeel.ProducerConfig{})
		var groups []submitted
		for _, size := range []int{3, 8, 5, 1} {
			g := submitted{records: r.group(size)}
			var err error
			g.receipt, err = p.SubmitBatch(t.Context(), rigTopic, 0, clientBatch(kgo.NoCompression(), g.records))
			mustSucceed(t, err)
			groups = append(groups, g)
		}
		mustFailWith(t, p.Close(t.Context()), evenkeel.ErrTooLarge, "8 records not written")
		r.mustMatchLog(t, groups...)
	})
}
