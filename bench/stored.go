package main

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"maps"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/bench/internal/job"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/route"
)

// offsets holds a number for each partition.
type offsets []int64

func (o offsets) since(before offsets) offsets {
	added := make(offsets, len(o))
	for p := range o {
		added[p] = o[p] - before[p]
	}
	return added
}

func (o offsets) total() (sum int64) {
	for _, n := range o {
		sum += n
	}
	return sum
}

func (b *bench) endOffsets(topic string) (offsets, error) {
	listed, err := b.admin.ListEndOffsets(b.ctx, topic)
	ends := make(offsets, len(listed[topic]))
	for p, end := range listed[topic] {
		ends[p] = end.Offset
	}
	return ends, errors.Join(err, listed.Error())
}

// emptyTopic deletes a topic's records, and returns where the next ones go.
func (b *bench) emptyTopic(topic string) (offsets, error) {
	ends, err := b.endOffsets(topic)
	if err != nil {
		return nil, err
	}
	var upTo kadm.Offsets
	for p, end := range ends {
		upTo.AddOffset(topic, int32(p), end, -1)
	}
	// Leaders delete at once. Only the wait for idle followers times out.
	impatient := *b.admin
	impatient.SetTimeoutMillis(0)
	deleted, err := impatient.DeleteRecords(b.ctx, upTo)
	for _, partition := range deleted[topic] {
		if !errors.Is(partition.Err, kerr.RequestTimedOut) {
			err = errors.Join(err, partition.Err)
		}
	}
	return ends, err
}

func (b *bench) awaitRecord(topic string, before offsets) error {
	return eventually(func() error {
		now, err := b.endOffsets(topic)
		if err == nil && now.total() == before.total() {
			return errors.New("the client stored nothing")
		}
		return err
	})
}

func eventually(check func() error) error {
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		if err := check(); err == nil || errors.Is(err, context.Canceled) || time.Since(began) > patience {
			return err
		}
	}
}

// rateOver returns the records a second that the brokers store from now on.
func (b *bench) rateOver(topic string, d time.Duration) (float64, error) {
	began := time.Now()
	first, err := b.endOffsets(topic)
	if err != nil {
		return 0, err
	}
	time.Sleep(d - time.Since(began))
	d = time.Since(began)
	last, err := b.endOffsets(topic)
	return float64(last.total()-first.total()) / d.Seconds(), err
}

// readBack checks every stored record.
func (b *bench) readBack(r row, j job.Job, sent int) error {
	a := newAudit(j, r.partitions)
	if err := logcheck.Read(b.ctx, []kgo.Opt{kgo.SeedBrokers(b.cluster.DirectAddrs()...)}, j.Topic, a.see); err != nil {
		return err
	}
	return a.verdict(b.records, sent)
}

// storedSize returns the bytes that a record takes, from the last 8 MB or so that a run sent.
func (b *bench) storedSize(topic string, ends, added offsets) (float64, error) {
	share := min(1, float64(len(b.records)/2)/float64(added.total()))
	var size batchSizes
	from, unread := map[int32]kgo.Offset{}, 0
	for p, end := range ends {
		n := int(share * float64(added[p]))
		from[int32(p)], unread = kgo.NewOffset().At(end-int64(n)), unread+n
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(b.cluster.DirectAddrs()...), kgo.DisableClientMetrics(), kgo.WithHooks(&size),
		kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{topic: from}))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	for unread > 0 && err == nil {
		fetches := client.PollFetches(ctx)
		unread, err = unread-fetches.NumRecords(), fetches.Err()
	}
	return float64(size.bytes.Load()) / float64(size.records.Load()), err
}

type batchSizes struct{ bytes, records atomic.Int64 }

func (s *batchSizes) OnFetchBatchRead(_ kgo.BrokerMetadata, _ string, _ int32, batch kgo.FetchBatchMetrics) {
	s.bytes.Add(int64(batch.CompressedBytes))
	s.records.Add(int64(batch.NumRecords))
}

// audit holds a log against the job that wrote it.
type audit struct {
	job        job.Job
	partitions int32
	stored     digests

	records, awayFromHome, notIdempotent, otherCodec int
}

func newAudit(j job.Job, partitions int32) *audit {
	// Several senders race, and a key that leaves home has no order.
	ordered := j.Senders == 1 && j.Spread == "" && !j.Keyless
	return &audit{job: j, partitions: partitions, stored: digests{maphash.MakeSeed(), ordered, map[uint64]uint64{}}}
}

func (a *audit) see(r *kgo.Record) {
	a.records++
	a.stored.add(r.Key, r.Value)
	if r.Key != nil && len(r.Headers) == 0 && route.Murmur2.Partition(r.Key, a.partitions) != r.Partition {
		a.awayFromHome++
	}
	if r.ProducerID < 0 {
		a.notIdempotent++
	}
	if r.Attrs.CompressionType() != map[string]uint8{defaultCodec: 2, "snappy": 2, "lz4": 3, "zstd": 4}[a.job.Codec] {
		a.otherCodec++
	}
}

func (a *audit) verdict(corpus []job.Record, sent int) error {
	want := digests{a.stored.seed, a.stored.ordered, map[uint64]uint64{}}
	var value []byte
	for i := range sent {
		record := corpus[i%len(corpus)]
		value = record.Write(value, i)
		if a.job.Keyless {
			record.Key = nil
		}
		want.add(record.Key, value)
	}
	switch {
	case a.records != sent:
		return fmt.Errorf("%d records were sent and %d read back", sent, a.records)
	case !maps.Equal(want.byKey, a.stored.byKey) && a.job.Client != floor: // which repeats its batches
		return errors.New("records were lost, repeated, damaged or stored out of order")
	case a.awayFromHome > 0:
		return fmt.Errorf("%d records are on the wrong partition", a.awayFromHome)
	case a.notIdempotent > 0:
		return fmt.Errorf("%d records were sent without idempotence", a.notIdempotent)
	case a.otherCodec > sent/100 && !a.job.AnyCodec: // a batch too small to shrink may go as it is
		return fmt.Errorf("%d records do not have the codec %s", a.otherCodec, a.job.Codec)
	}
	return nil
}

// digests sums up each key's values, in their order if that is promised.
type digests struct {
	seed    maphash.Seed
	ordered bool
	byKey   map[uint64]uint64
}

func (d digests) add(key, value []byte) {
	k := maphash.Bytes(d.seed, key)
	sum := d.byKey[k]
	if d.ordered {
		sum *= 1099511628211
	}
	d.byKey[k] = sum + maphash.Bytes(d.seed, value)
}
