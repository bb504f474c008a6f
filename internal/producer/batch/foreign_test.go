package batch

import (
	"encoding/binary"
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"

	"github.com/evenkeel/evenkeel/internal/outcome"
)

func TestOnlyOurOwnTimesAreRenewedAfterTheDisk(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		first, second := anyRecords.Draw(t, "first"), anyRecords.Draw(t, "second")
		all := slices.Concat(first, second)
		for i := range all {
			all[i].OwnTime = rapid.Bool().Draw(t, "own")
		}
		head, tail := Plain(build(all[:len(first)]).AppendPlain(nil)), Plain(build(all[len(first):]).AppendPlain(nil))
		b := head.Load(make([]byte, head.Space()))
		b.Refit(make([]byte, b.SpaceWithAll(tail)))
		b.Absorb(tail)
		if want := build(all).Stamped(NoStamp); !slices.Equal(b.Stamped(NoStamp), want) {
			t.Fatal("the disk has changed what goes on the wire")
		}
		b.Retime(make([]byte, b.SpaceToRetime()), 1<<46)
		for i := range all {
			if b.HasOwnTime([]int32{int32(i)}) != all[i].OwnTime {
				t.Fatalf("record %d has lost its mark", i)
			}
			if all[i].OwnTime {
				all[i].Millis, all[i].OwnTime = 1<<46, false
			}
		}
		mustDecodeTo(t, b.Stamped(NoStamp), NoStamp, all)
	})
}

// Whatever is accepted must be safe for the code that trusts its own batches.
func FuzzClientBatch(f *testing.F) {
	records := []Record{{Key: []byte("k"), Headers: []kgo.RecordHeader{{Key: "h"}}}, {Value: make([]byte, 300), Moved: []byte("hot")}}
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		compressor, _ := kgo.DefaultCompressor(codec)
		f.Add(seal(build(records), NoStamp, compressor))
	}
	unpacker, err := NewUnpacker(1 << 16)
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, wire []byte) {
		if wire = slices.Clone(wire); len(wire) > headerSize { // a fuzzer cannot guess these
			binary.BigEndian.PutUint32(wire[atLength:], uint32(len(wire)-atLeaderEpoch))
			binary.BigEndian.PutUint32(wire[atCRC:], checksum(wire))
		}
		p, err := Check(wire)
		if err == nil {
			err = unpacker.Each(p, func(*Record) {})
		}
		if err != nil {
			if !errors.Is(err, outcome.ErrMalformed) && !errors.Is(err, outcome.ErrTooLarge) {
				t.Fatal(err)
			}
			return
		}
		whole := p.LoadWhole(make([]byte, len(p)))
		saved := Plain(whole.AppendPlain(nil))
		loaded, read := saved.Load(make([]byte, saved.Space())), 0
		for range loaded.Records() {
			read++
		}
		if _, err := Check(loaded.Stamped(NoStamp)); err != nil || read != p.Count() {
			t.Fatalf("%d of %d records came back: %v", read, p.Count(), err)
		}
	})
}
