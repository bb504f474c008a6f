package evenkeel_test

import (
	"bytes"
	"fmt"
	"reflect"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/route"
)

func TestProducerStoresKeysAtHomeUnderEveryCodec(t *testing.T) {
	for codec, attribute := range map[evenkeel.Compression]uint8{
		evenkeel.CompressionNone: 0, evenkeel.CompressionGzip: 1, evenkeel.CompressionSnappy: 2,
		evenkeel.CompressionLZ4: 3, evenkeel.CompressionZstd: 4,
	} {
		t.Run(fmt.Sprint(codec), func(t *testing.T) {
			r := newRig(t, 6) // in real time, as zstd's finalizer cannot close a channel made in fake time
			p := r.producer(evenkeel.ProducerConfig{Compression: codec})
			r.send(p, 2000)
			r.finish(p)
			for _, record := range r.stored() {
				if home := route.Murmur2.Partition(record.Key, 6); record.Partition != home || len(record.Headers) > 0 {
					t.Fatalf("key %s is on partition %d with headers %v; its home is %d", record.Key, record.Partition, record.Headers, home)
				}
				if record.Attrs.CompressionType() != attribute || record.ProducerID < 0 {
					t.Fatalf("codec %d gave attribute %d and producer id %d", codec, record.Attrs.CompressionType(), record.ProducerID)
				}
			}
		})
	}
}

func TestProducerWithWeakerAcks(t *testing.T) {
	for _, acks := range []evenkeel.Acks{evenkeel.AcksLeader, evenkeel.AcksNone} {
		withRig(t, 3, func(t *testing.T, r *rig) {
			p := r.producer(evenkeel.ProducerConfig{Acks: acks})
			r.offer(p, 1000, time.Second)
			at, err := p.SendSync(t.Context(), r.next())
			if mustSucceed(t, err); (at.Offset < 0) != (acks == evenkeel.AcksNone) {
				t.Errorf("acks %d gave offset %d", acks, at.Offset)
			}
			mustSucceed(t, p.Close(t.Context()))
			synctest.Wait() // without acks, the broker may still be reading the last request
			r.finish(p)
			if id := r.stored()[0].ProducerID; id != -1 {
				t.Errorf("acks %d used producer id %d", acks, id)
			}
		})
	}
}

// nullsAndEmpties returns records of partition 0 with every mix of null, empty and "null".
func nullsAndEmpties() (records []evenkeel.Record) {
	forms := [][]byte{nil, {}, []byte("null")}
	for i := range 27 {
		records = append(records, evenkeel.Record{
			Topic: rigTopic, Partition: evenkeel.To(0), Key: forms[i%3], Value: forms[i/3%3],
			Headers: []evenkeel.Header{{Key: "h", Value: forms[i/9]}, {Key: "h", Value: []byte("again")}},
			Time:    time.UnixMilli(int64(900_000_000_000 + i%5*1e9)),
		})
	}
	return records
}

func mustHoldExactly(t *testing.T, stored []*kgo.Record, sent []evenkeel.Record) {
	t.Helper()
	if len(stored) != len(sent) {
		t.Fatalf("%d records are stored, want %d", len(stored), len(sent))
	}
	for i, s := range stored {
		got := evenkeel.Record{Topic: s.Topic, Partition: evenkeel.To(s.Partition), Key: s.Key, Value: s.Value, Headers: s.Headers, Time: s.Timestamp}
		if !reflect.DeepEqual(got, sent[i]) {
			t.Errorf("record %d is %#v, want %#v", i, got, sent[i])
		}
	}
}

func TestProducerKeepsNullsEmptiesHeadersAndTimes(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		for _, record := range nullsAndEmpties() {
			mustSucceed(t, p.Send(t.Context(), record))
		}
		mustSucceed(t, p.Flush(t.Context()))
		mustHoldExactly(t, r.stored(), nullsAndEmpties())
	})
}

func TestProducerStampsRecordsWithTheTimeOfSending(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.send(p, 1000)
		time.Sleep(time.Hour)
		now := time.Now()
		r.send(p, 1)
		r.finish(p)
		if got := r.stored()[1000].Timestamp; !got.Equal(now.Truncate(time.Millisecond)) {
			t.Errorf("stamped %v at %v", got, now)
		}
	})
}

func TestProducerReportsPositions(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		values := map[evenkeel.Position][]byte{}
		p := r.producer(evenkeel.ProducerConfig{OnSuccess: func(result evenkeel.Result) { values[result.Position] = result.Record.Value }})
		r.offer(p, 500, time.Second)
		last := r.next()
		at, err := p.SendSync(t.Context(), last)
		mustSucceed(t, err)
		mustSucceed(t, p.Flush(t.Context()))
		if !bytes.Equal(values[at], last.Value) {
			t.Errorf("SendSync said %+v, which holds %s", at, values[at])
		}
		for _, record := range r.stored() {
			if at := (evenkeel.Position{Partition: record.Partition, Offset: record.Offset}); !bytes.Equal(values[at], record.Value) {
				t.Fatalf("%+v holds %s, but %s was reported", at, record.Value, values[at])
			}
		}
		if len(values) != 501 {
			t.Errorf("%d successes, want 501", len(values))
		}
	})
}

func TestProducerLingersButSendSyncAndFlushDoNot(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{Linger: 10 * time.Second})
		r.send(p, 1)
		time.Sleep(9 * time.Second)
		early := p.Stats()
		time.Sleep(1001 * time.Millisecond)
		if late := p.Stats(); early.Acknowledged != 0 || late.Acknowledged != 1 || late.Stalls != 0 {
			t.Errorf("before the linger ended: %+v; after: %+v", early, late)
		}
		_, err := p.SendSync(within(t, time.Millisecond), r.next())
		mustSucceed(t, err)
		r.send(p, 1)
		mustSucceed(t, p.Flush(within(t, time.Millisecond)))
	})
}

func TestProducerIsSharedByGoroutinesAndTopics(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{MemoryBytes: 1 << 20})
		var senders sync.WaitGroup
		for i := range 8 {
			l := newLedger(t, fmt.Sprint("topic-", i), logcheck.Mode{})
			mustSucceed(t, r.CreateTopic(l.topic, int32(1+i), nil))
			senders.Go(func() {
				l.send(p, 1500)
				mustSucceed(t, p.Flush(t.Context()))
				l.audit(r.readOptions())
			})
		}
		senders.Wait()
	})
}

func TestProducerMarksMovedRecordsAndDropsStaleMarks(t *testing.T) {
	withRig(t, 6, func(t *testing.T, r *rig) {
		released := func(key []byte) bool { return string(key) == "free" }
		p := r.producer(evenkeel.ProducerConfig{Routing: route.Config{Spread: route.SpreadReleased, Released: released}})
		stale := []evenkeel.Header{{Key: evenkeel.MovedHeader, Value: []byte("hot")}, {Key: route.MovedForHeader, Value: []byte("00000000")}}
		for i := range 6000 {
			key := []string{"free", "free", "pinned"}[i%3]
			mustSucceed(t, p.Send(t.Context(), evenkeel.Record{Topic: rigTopic, Key: []byte(key), Headers: stale}))
		}
		mustSucceed(t, p.Close(t.Context()))
		partitions := map[string]map[int32]bool{"free": {}, "pinned": {}}
		marks := map[string]string{"free": fmt.Sprintf("[{evenkeel-moved released} {evenkeel-moved-for %s}]", route.AppendMovedFor(nil, rigTopic, []byte("free"))), "pinned": "[]"}
		for _, record := range r.stored() {
			partitions[string(record.Key)][record.Partition] = true
			if got := fmt.Sprintf("%s", record.Headers); got != marks[string(record.Key)] {
				t.Fatalf("key %s has headers %s", record.Key, got)
			}
		}
		if len(partitions["free"]) < 5 || len(partitions["pinned"]) != 1 || p.Stats().Moved != 4000 {
			t.Errorf("partitions used: %v; moved: %d", partitions, p.Stats().Moved)
		}
	})
}

func TestSendAllocatesNothing(t *testing.T) {
	withRig(t, 12, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{Linger: time.Minute, Routing: route.Config{Spread: route.SpreadHot}})
		record := r.next()
		record.Headers = []evenkeel.Header{{Key: "h", Value: []byte("v")}}
		if allocations := testing.AllocsPerRun(20_000, func() { mustSucceed(t, p.Send(t.Context(), record)) }); allocations != 0 {
			t.Errorf("%v allocations a record", allocations)
		}
	})
}

// A request that leaves while Send is opening a batch must not take that batch with it.
func TestBatchesThatFillDuringABurstLoseNothing(t *testing.T) {
	withRig(t, 12, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{BatchBytes: 1000})
		r.offer(p, 1000, 100*time.Millisecond)
		r.offer(p, 5000, time.Second)
		r.finish(p)
	})
}

func TestFullProducerDoesNotLinger(t *testing.T) {
	withRig(t, 12, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{Linger: time.Minute, MemoryBytes: 2 << 20})
		r.size = 1000
		start := time.Now()
		if r.send(p, 20_000); time.Since(start) > time.Second {
			t.Errorf("sending took %v", time.Since(start))
		}
	})
}
