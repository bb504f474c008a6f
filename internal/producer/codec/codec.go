// Package codec sets up the compression libraries for record batches. Snappy and
// gzip are franz-go's as they come. Its lz4 and zstd add a checksum of the content,
// which is wasted on a batch that has its own, and Java's client writes none.
package codec

import (
	"bytes"
	"context"
	"slices"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Snappy returns a compressor for snappy.
func Snappy() kgo.Compressor { return stock(kgo.SnappyCompression()) }

// Gzip returns a compressor for gzip at its default level.
func Gzip() kgo.Compressor { return stock(kgo.GzipCompression()) }

func stock(codec kgo.CompressionCodec) kgo.Compressor {
	compressor, _ := kgo.DefaultCompressor(codec) // it fails only on an unknown codec
	return compressor
}

type lz4Writers struct{ sync.Pool }

// LZ4 returns a compressor that writes blocks of 64 KiB, as Java's client does. They
// take a sixth less time than blocks of 1 MiB, for about 6% more bytes.
func LZ4() kgo.Compressor {
	return &lz4Writers{sync.Pool{New: func() any {
		w := lz4.NewWriter(nil)
		_ = w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false)) // both suit a new writer
		return w
	}}}
}

func (p *lz4Writers) Compress(dst *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	w := p.Get().(*lz4.Writer)
	defer p.Put(w)
	w.Reset(dst)
	if _, err := w.Write(src); err != nil || w.Close() != nil {
		return nil, kgo.CodecError
	}
	return dst.Bytes(), kgo.CodecLz4
}

type zstdEncoders struct{ sync.Pool }

// Zstd returns a compressor for zstd at one of the library's levels.
func Zstd(level zstd.EncoderLevel) kgo.Compressor {
	return &zstdEncoders{sync.Pool{New: func() any { return newZstdEncoder(level) }}}
}

func newZstdEncoder(level zstd.EncoderLevel) *zstd.Encoder {
	options := []zstd.EOption{
		zstd.WithEncoderLevel(level), zstd.WithEncoderCRC(false), zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true),
		// Or the fastest level would leave text without repeats, such as base64, as it is.
		zstd.WithAllLitEntropyCompression(true),
	}
	if level == zstd.SpeedFastest {
		options = append(options, zstd.WithWindowSize(64<<10)) // it stays in the cache
	}
	e, _ := zstd.NewWriter(nil, options...) // it fails only on an unknown level
	return e
}

func (p *zstdEncoders) Compress(dst *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	e := p.Get().(*zstd.Encoder)
	defer p.Put(e)
	dst.Grow(e.MaxEncodedSize(len(src)))
	return e.EncodeAll(src, dst.AvailableBuffer()), kgo.CodecZstd
}

type bestZstd struct{ ended func() error }

// BestZstd returns a compressor for zstd's highest level. That can take a second for
// every few megabytes, and closing a producer waits for it, so it fails once ctx ends.
func BestZstd(ctx context.Context) kgo.Compressor { return bestZstd{ctx.Err} }

func (z bestZstd) Compress(dst *bytes.Buffer, src []byte, _ ...kgo.CompressFlag) ([]byte, kgo.CompressionCodecType) {
	e := newZstdEncoder(zstd.SpeedBestCompression)
	e.ResetContentSize(dst, int64(len(src)))
	for piece := range slices.Chunk(src, 128<<10) {
		if _, err := e.Write(piece); err != nil || z.ended() != nil {
			return nil, kgo.CodecError
		}
	}
	if e.Close() != nil {
		return nil, kgo.CodecError
	}
	return dst.Bytes(), kgo.CodecZstd
}
