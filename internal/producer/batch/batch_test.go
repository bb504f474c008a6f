package batch

import (
	"hash/crc32"
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/evenkeel/evenkeel/route"
)

var (
	anyField = rapid.Custom(func(t *rapid.T) []byte {
		if size := rapid.SampledFrom([]int{-1, 0, 1, 63, 64, ShortBody - 5, ShortBody - 4, 9000}).Draw(t, "size"); size >= 0 {
			return append([]byte{}, slices.Repeat([]byte{rapid.Byte().Draw(t, "fill")}, size)...)
		}
		return nil
	})
	anyTime   = rapid.OneOf(rapid.Int64Range(0, 1<<45), rapid.SampledFrom([]int64{0, 1, 63, 64, twoByteLimit - 1, twoByteLimit}))
	anyRecord = rapid.Custom(func(t *rapid.T) Record {
		r := Record{
			Key: anyField.Draw(t, "key"), Value: anyField.Draw(t, "value"), Moved: rapid.SampledFrom([][]byte{nil, []byte("hot")}).Draw(t, "moved"),
			Millis: anyTime.Draw(t, "time"), Mobility: Mobility(rapid.IntRange(0, 2).Draw(t, "mobility")),
		}
		for range rapid.IntRange(0, 2).Draw(t, "headers") {
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: rapid.StringN(0, 3, -1).Draw(t, "name"), Value: anyField.Draw(t, "header")})
		}
		return r
	})
	anyRecords = rapid.SliceOfN(anyRecord, 1, 80)
)

// build grows the buffer to exactly what each record is said to need.
func build(records []Record) *Batch {
	b := New(make([]byte, headerSize))
	for _, r := range records {
		b.Refit(make([]byte, b.SpaceWith(r.BodySize())))
		r.Lent = r.Millis%2 == 0
		b.Append(&r, r.BodySize())
	}
	return &b
}

func seal(b *Batch, stamp Stamp, compressor kgo.Compressor) []byte {
	if compressor != nil {
		b.Compress(compressor)
	}
	b.Stamp(stamp)
	return slices.Concat(slices.Collect(b.Wire)...)
}

// mustDecodeTo reads the wire form with franz-go's own decoder.
func mustDecodeTo(t *rapid.T, wire []byte, stamp Stamp, want []Record) {
	var rb kmsg.RecordBatch
	if err := rb.ReadFrom(wire); err != nil {
		t.Fatal(err)
	}
	newest := slices.MaxFunc(want, func(a, b Record) int { return int(a.Millis - b.Millis) }).Millis
	if uint32(rb.CRC) != crc32.Checksum(wire[21:], crc32.MakeTable(crc32.Castagnoli)) || int(rb.Length) != len(wire)-12 || rb.Magic != 2 ||
		(Stamp{rb.ProducerID, rb.ProducerEpoch, rb.FirstSequence}) != stamp || rb.MaxTimestamp != newest ||
		int(rb.NumRecords) != len(want) || int(rb.LastOffsetDelta) != len(want)-1 {
		t.Fatalf("bad header: %+v", rb)
	}
	rest, err := kgo.DefaultDecompressor().Decompress(rb.Records, kgo.CompressionCodecType(rb.Attributes))
	for i, w := range want {
		var r kmsg.Record
		length, n := kbin.Varint(rest)
		if err != nil || r.ReadFrom(rest[:n+int(length)]) != nil || int(r.OffsetDelta) != i {
			t.Fatalf("record %d does not decode: %v", i, err)
		}
		rest = rest[n+int(length):]
		got := Record{Key: r.Key, Value: r.Value, Millis: rb.FirstTimestamp + r.TimestampDelta64, Mobility: w.Mobility}
		for _, h := range r.Headers {
			switch h.Key {
			case route.MovedHeader:
				got.Moved = h.Value
			case route.MovedForHeader:
				got.MovedFor = [route.MovedForBytes]byte(h.Value)
			default:
				got.Headers = append(got.Headers, kgo.RecordHeader{Key: h.Key, Value: h.Value})
			}
		}
		if !reflect.DeepEqual(got, w) {
			t.Fatalf("record %d is %v, want %v", i, got, w)
		}
	}
	if len(rest) > 0 {
		t.Fatalf("%d bytes follow the records", len(rest))
	}
}

func TestSealAndFilterAgreeWithAnotherDecoder(t *testing.T) {
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.SnappyCompression()}
	rapid.Check(t, func(t *rapid.T) {
		compressor, _ := kgo.DefaultCompressor(rapid.SampledFrom(codecs).Draw(t, "codec"))
		records, stamp := anyRecords.Draw(t, "records"), Stamp{ProducerID: 1 << 40, Epoch: 3, Sequence: 99}
		b := build(records)
		first := slices.Clone(seal(b, stamp, compressor))
		if mustDecodeTo(t, first, stamp, records); !slices.Equal(first, seal(b, stamp, compressor)) {
			t.Fatal("a resend would differ")
		}
		var kept []Record
		b.Filter(func(i int, r *Record) bool {
			if r.Mobility != records[i].Mobility {
				t.Fatalf("record %d has mobility %d", i, r.Mobility)
			}
			if r.Mobility != Free {
				kept = append(kept, records[i])
			}
			return r.Mobility != Free
		})
		if len(kept) > 0 {
			mustDecodeTo(t, seal(b, NoStamp, compressor), NoStamp, kept)
		}
	})
}

func TestAPairIsAppendedAsAnyRecordIs(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		records := anyRecords.Draw(t, "records")
		r := Record{Key: anyField.Draw(t, "key"), Value: anyField.Draw(t, "value"), Mobility: Pinned, OwnTime: true}
		r.Millis = records[0].Millis + anyTime.Draw(t, "delay")
		reason, topic := route.Reason(rapid.IntRange(0, len(MovedValues)-1).Draw(t, "reason")), route.NewMarker("t")
		b := build(records)
		appendPair := b.AppendPinned
		if r.Mark(topic, MovedValues[reason]); reason != route.NotMoved {
			r.Mobility = Free
			appendPair = func(key, value []byte, millis int64, limit int) bool {
				return b.AppendFree(key, value, millis, limit, reason, topic)
			}
		}
		need, slack := b.SpaceWith(r.BodySize()), rapid.IntRange(-1, 1)
		capacity, limit := need+slack.Draw(t, "capacity"), need+slack.Draw(t, "limit")
		b.Refit(make([]byte, capacity))
		if appendPair(r.Key, r.Value, r.Millis, limit) {
			if min(capacity, limit) < need || !b.Holds(r.Mobility) {
				t.Fatalf("a batch that needs %d bytes has %d, a limit of %d, and a mobility of %d", need, capacity, limit, b.most)
			}
			records = append(records, r)
		} else if min(capacity, limit) >= need && r.BodySize() < ShortBody && r.Millis-records[0].Millis < twoByteLimit {
			t.Fatal("a short record that fits was not appended")
		}
		for i, got := range b.Records() {
			if got.marks() != records[i].marks() {
				t.Fatalf("record %d has the marks %b", i, got.marks())
			}
		}
		for i := range records {
			records[i].OwnTime = false // it is not sent
		}
		mustDecodeTo(t, seal(b, NoStamp, nil), NoStamp, records)
	})
	if empty := New(make([]byte, 512)); empty.AppendPinned(nil, nil, 0, 512) {
		t.Error("a batch got its first record without anyone offering it")
	}
}

func TestOffsetDeltasOfEveryLengthAreEncoded(t *testing.T) {
	const records = twoByteLimit<<7 + 2
	b, r := New(make([]byte, 16<<20)), Record{}
	for range records {
		b.Append(&r, r.BodySize())
	}
	rest := b.buf[headerSize:b.size]
	for i := range int32(records) {
		length, n := kbin.Varint(rest)
		if delta, _ := kbin.Varint(rest[n+2:]); delta != i {
			t.Fatalf("record %d has the offset delta %d", i, delta)
		}
		rest = rest[n+int(length):]
	}
}

func TestPlainBatchesJoin(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first, second := anyRecords.Draw(t, "first"), anyRecords.Draw(t, "second")
		head, tail := Plain(build(first).AppendPlain(nil)), Plain(build(second).AppendPlain(nil))
		b := head.Load(make([]byte, head.Space()))
		b.Refit(make([]byte, b.SpaceWithAll(tail)))
		b.Absorb(tail)
		mustDecodeTo(t, b.Stamped(NoStamp), NoStamp, slices.Concat(first, second))
	})
}

func TestLargestBodyFitsTheLimitExactly(t *testing.T) {
	for _, limit := range []int{130, 8260, 1_048_588} {
		for size := limit - 80; size < limit-60; size++ {
			r := Record{Value: make([]byte, size)}
			if wire := build([]Record{r}).Stamped(NoStamp); (len(wire) <= limit) != (r.BodySize() <= LargestBody(limit)) {
				t.Errorf("a batch of %d bytes is misjudged against %d", len(wire), limit)
			}
		}
	}
}
