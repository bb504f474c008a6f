package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"net"
	"strconv"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/bench/internal/job"
	"github.com/evenkeel/evenkeel/internal/producer/codec"
	"github.com/evenkeel/evenkeel/route"
)

const (
	produceVersion = 7 // the first that takes zstd, and its fields have fixed sizes
	mostInFlight   = 5 // what Kafka allows an idempotent producer

	// The length of a batch's header, and where its fields are.
	headerBytes, checksumAt, checkedFrom = 61, 17, 21
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// floor does only what no client can avoid. Its records were routed and encoded
// before the clocks started, and one goroutine compresses, checksums and writes
// the same batches over and over, idempotent and with acks=all.
type floor struct {
	topic      string
	compressor kgo.Compressor // nil for none
	producerID int64
	epoch      int16
	sequences  []int32 // by partition
	links      []*link
	sent       int

	heads  []byte // all of a request but its records
	packed []*bytes.Buffer
	parts  net.Buffers
	reply  []byte
}

// prepared is the records of one batch.
type prepared struct {
	partition, count int32
	records          []byte
}

// link is one broker, and the requests that it gets in turn.
type link struct {
	conn           net.Conn
	requests       [][]*prepared
	next, inFlight int
}

func writePrepared(j job.Job) (result job.Result, err error) {
	f := &floor{topic: j.Topic}
	defer func() {
		for _, l := range f.links {
			_ = l.conn.Close() // every reply has been read
		}
	}()
	if err := f.open(j); err != nil {
		return result, err
	}
	if err := f.sendFor(j.WarmUp, j.Records); err != nil {
		return result, err
	}
	early, watch := f.sent, awaitStart(j)
	err = f.sendFor(j.Duration, j.Records)
	result = watch.stop(f.sent - early)
	result.Early = early
	return result, err
}

func (f *floor) open(j job.Job) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(j.Brokers...), kgo.DisableClientMetrics())
	if err != nil {
		return err
	}
	defer client.Close()
	ctx := context.Background()
	metadata, metadataErr := kadm.NewClient(client).Metadata(ctx, j.Topic)
	corpus, corpusErr := corpusOf(j)
	f.producerID, f.epoch, err = client.ProducerID(ctx)
	if err = errors.Join(err, metadataErr, corpusErr, metadata.Topics.Error()); err != nil {
		return err
	}
	f.compressor = map[string]kgo.Compressor{"snappy": codec.Snappy(), "lz4": codec.LZ4(), "zstd": codec.Zstd(zstd.SpeedFastest)}[j.Codec]
	partitions := metadata.Topics[j.Topic].Partitions
	f.sequences = make([]int32, len(partitions))
	batches := prepare(corpus, int32(len(partitions)), j.BatchBytes-headerBytes)
	for _, broker := range metadata.Brokers {
		l := new(link)
		for p, ofPartition := range batches {
			if partitions[int32(p)].Leader == broker.NodeID {
				l.add(ofPartition)
			}
		}
		if len(l.requests) > 0 {
			if l.conn, err = net.Dial("tcp", net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port)))); err != nil {
				return err
			}
			f.links = append(f.links, l)
		}
	}
	return nil
}

// add puts a partition's nth batch in the nth request, since a request may have only one of them.
func (l *link) add(batches []*prepared) {
	for n, b := range batches {
		if n == len(l.requests) {
			l.requests = append(l.requests, nil)
		}
		l.requests[n] = append(l.requests[n], b)
	}
}

// prepare returns each partition's batches.
func prepare(corpus []job.Record, partitions int32, limit int) [][]*prepared {
	const mostFraming = 32
	batches := make([][]*prepared, partitions)
	var value, body []byte
	for i := range corpus {
		value = corpus[i].Write(value, i)
		key := corpus[i].Key
		p := route.Murmur2.Partition(key, partitions)
		if n := len(batches[p]); n == 0 || len(batches[p][n-1].records)+len(key)+len(value)+mostFraming > limit {
			batches[p] = append(batches[p], &prepared{partition: p})
		}
		b := batches[p][len(batches[p])-1]
		body = (&kmsg.Record{OffsetDelta: b.count, Key: key, Value: value}).AppendTo(body[:0])[1:] // without its length of zero
		b.records = append(binary.AppendVarint(b.records, int64(len(body))), body...)
		b.count++
	}
	return batches
}

// sendFor writes to each broker at least once, and waits for the last reply.
func (f *floor) sendFor(d time.Duration, most int) (err error) {
	for began := time.Now(); ; {
		for _, l := range f.links {
			if err := errors.Join(f.awaitReplies(l, mostInFlight-1), f.write(l)); err != nil {
				return err
			}
		}
		if time.Since(began) >= d || f.sent >= most {
			break
		}
	}
	for _, l := range f.links {
		err = errors.Join(err, f.awaitReplies(l, 0))
	}
	return err
}

func (f *floor) write(l *link) error {
	const perPartition, null, acksAll, timeoutMillis = 8 + headerBytes, 0xffff, 0xffff, 30_000
	batches := l.requests[l.next%len(l.requests)]
	l.next, l.inFlight = l.next+1, l.inFlight+1
	if need := 64 + len(f.topic) + perPartition*len(batches); cap(f.heads) < need {
		f.heads = make([]byte, need)
	}
	be := binary.BigEndian
	h := be.AppendUint16(be.AppendUint16(f.heads[:4], uint16(kmsg.Produce)), produceVersion)
	h = be.AppendUint16(be.AppendUint32(h, uint32(l.next)), null) // the client's id
	h = be.AppendUint32(be.AppendUint16(be.AppendUint16(h, null), acksAll), timeoutMillis)
	h = append(be.AppendUint16(be.AppendUint32(h, 1), uint16(len(f.topic))), f.topic...)
	h = be.AppendUint32(h, uint32(len(batches)))

	size, written, now := 0, 0, time.Now().UnixMilli()
	f.parts = f.parts[:0]
	for i, b := range batches {
		records, packedBy := f.compress(i, b.records)
		h = be.AppendUint32(be.AppendUint32(h, uint32(b.partition)), uint32(headerBytes+len(records)))
		h = (&kmsg.RecordBatch{
			Length: int32(headerBytes - 12 + len(records)), PartitionLeaderEpoch: -1, Magic: 2, Attributes: int16(packedBy),
			LastOffsetDelta: b.count - 1, FirstTimestamp: now, MaxTimestamp: now,
			ProducerID: f.producerID, ProducerEpoch: f.epoch, FirstSequence: f.sequences[b.partition], NumRecords: b.count,
		}).AppendTo(h)
		header := h[len(h)-headerBytes:]
		be.PutUint32(header[checksumAt:], crc32.Update(crc32.Checksum(header[checkedFrom:], castagnoli), castagnoli, records))
		f.parts, written, size = append(f.parts, h[written:], records), len(h), size+len(records)
		f.sequences[b.partition] += b.count
		f.sent += int(b.count)
	}
	be.PutUint32(h, uint32(len(h)-4+size))
	parts := f.parts // which writing uses up
	_, err := parts.WriteTo(l.conn)
	return err
}

// compress packs the ith batch of a request.
func (f *floor) compress(i int, records []byte) ([]byte, kgo.CompressionCodecType) {
	if f.compressor == nil {
		return records, kgo.CodecNone
	}
	if i == len(f.packed) {
		f.packed = append(f.packed, new(bytes.Buffer))
	}
	f.packed[i].Reset()
	return f.compressor.Compress(f.packed[i], records)
}

func (f *floor) awaitReplies(l *link, mayRemain int) error {
	for ; l.inFlight > mayRemain; l.inFlight-- {
		var head [8]byte // the length, and the request's number
		if _, err := io.ReadFull(l.conn, head[:]); err != nil {
			return err
		}
		f.reply = append(f.reply[:0], make([]byte, binary.BigEndian.Uint32(head[:])-4)...)
		_, err := io.ReadFull(l.conn, f.reply)
		reply := kmsg.ProduceResponse{Version: produceVersion}
		if err = errors.Join(err, reply.UnsafeReadFrom(f.reply)); err != nil {
			return err
		}
		for _, p := range reply.Topics[0].Partitions {
			if err := kerr.ErrorForCode(p.ErrorCode); err != nil {
				return err
			}
		}
	}
	return nil
}
