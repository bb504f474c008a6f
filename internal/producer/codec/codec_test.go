package codec

import (
	"bytes"
	"context"
	"math/rand/v2"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
)

func lettersWithoutRepeats(n int) []byte {
	text, random := make([]byte, n), rand.New(rand.NewPCG(1, 2))
	for i := range text {
		text[i] = 'a' + byte(random.IntN(26))
	}
	return text
}

func TestEachCodecIsReadBackAfterReuse(t *testing.T) {
	for want, compressor := range map[kgo.CompressionCodecType]kgo.Compressor{
		kgo.CodecSnappy: Snappy(), kgo.CodecGzip: Gzip(), kgo.CodecLz4: LZ4(), kgo.CodecZstd: Zstd(zstd.SpeedFastest),
	} {
		for _, size := range []int{7, 64 << 10, 200_000, 100} {
			text := bytes.Repeat(lettersWithoutRepeats(size/2), 2)
			packed, codec := compressor.Compress(new(bytes.Buffer), text)
			if got, err := kgo.DefaultDecompressor().Decompress(packed, codec); err != nil || codec != want || !bytes.Equal(got, text) {
				t.Errorf("%d bytes in codec %d came back as %d in codec %d: %v", len(text), want, len(got), codec, err)
			}
		}
	}
}

// Kafka's own reader refuses blocks that depend on each other.
func TestLZ4FramesAreLikeJavas(t *testing.T) {
	const independentBlocks, of64KiB = 0x60, 0x40
	compressor := LZ4()
	for range 2 {
		if frame, _ := compressor.Compress(new(bytes.Buffer), make([]byte, 1000)); frame[4] != independentBlocks || frame[5] != of64KiB {
			t.Errorf("the frame's descriptor is %x", frame[4:6])
		}
	}
}

func TestTheBestZstdEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	compressor, text := BestZstd(ctx), bytes.Repeat(lettersWithoutRepeats(100_000), 10)
	packed, codec := compressor.Compress(new(bytes.Buffer), text)
	if got, err := kgo.DefaultDecompressor().Decompress(packed, codec); err != nil || len(packed) > 70_000 || !bytes.Equal(got, text) {
		t.Errorf("%d bytes took %d, and came back as %d: %v", len(text), len(packed), len(got), err)
	}
	cancel()
	if _, codec := compressor.Compress(new(bytes.Buffer), text); codec != kgo.CodecError {
		t.Error("it went on to the end")
	}
}

func TestZstdPacksTextWithoutRepeats(t *testing.T) {
	text := lettersWithoutRepeats(100_000)
	if packed, _ := Zstd(zstd.SpeedFastest).Compress(new(bytes.Buffer), text); len(packed) > len(text)*2/3 {
		t.Errorf("%d letters take %d bytes", len(text), len(packed))
	}
}
