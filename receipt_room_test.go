package evenkeel_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel"
)

func TestGroupIsRefusedWholeForOneStalledPartition(t *testing.T) {
	withSickBroker(t, evenkeel.ProducerConfig{}, func(t *testing.T, r *rig, p *evenkeel.Producer) {
		var err error
		for err == nil {
			if _, err = r.submit(t.Context(), p, 100); balanced(t, p).MemoryBytes > 2<<20 {
				t.Fatalf("%+v", p.Stats())
			}
		}
		if stalled, ok := errors.AsType[*evenkeel.StalledError](err); !ok || stalled.Broker != 1 {
			t.Fatalf("refused with %v", err)
		}
		r.Heal(1)
		r.finish(p)
	})
}

func TestLargestGroupsAlwaysFindRoom(t *testing.T) {
	for _, partitions := range []int32{1, 3, 200} {
		withRig(t, partitions, func(t *testing.T, r *rig) {
			p := r.producer(evenkeel.ProducerConfig{MemoryBytes: 1 << 20, Linger: time.Minute})
			for _, r.size = range []int{200, 9000, 33_000, 200, 65_000} {
				for range 6 {
					_, err := r.submit(within(t, time.Second), p, (1<<17)/(r.size+40))
					if mustSucceed(t, err); balanced(t, p).MemoryBytes > 1<<20 {
						t.Fatalf("%+v", p.Stats())
					}
				}
			}
			r.finish(p)
		})
	}
}

func TestFullSpoolRefusesAGroupInsteadOfLeavingItsReceiptOpen(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir(), SpoolBytes: 1 << 20})
		r.Kill(0)
		g, err := r.submit(t.Context(), p, 100)
		for ; err == nil; g, err = r.submit(t.Context(), p, 100) {
			mustSucceed(t, g.receipt.Wait(within(t, time.Second)))
		}
		mustFailWith(t, err, evenkeel.ErrSpoolFull)
		r.Heal(0)
		r.finish(p)
	})
}

func TestGroupIsNotStarvedBySmallerSenders(t *testing.T) {
	withRig(t, 3, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{MemoryBytes: 1 << 20})
		r.Delay(0, 70*time.Millisecond)
		r.Delay(1, 97*time.Millisecond)
		r.Delay(2, 113*time.Millisecond)
		ctx, cancel := context.WithCancel(t.Context())
		var senders sync.WaitGroup
		for i := range int32(3) {
			time.Sleep(13 * time.Millisecond)
			senders.Go(func() {
				record := evenkeel.Record{Topic: rigTopic, Partition: evenkeel.To(i), Value: make([]byte, 2000)}
				for ctx.Err() == nil {
					_ = p.Send(ctx, record)
				}
			})
		}
		time.Sleep(time.Second)
		before := p.Stats().Acknowledged
		r.size = 1000
		if _, err := r.submit(within(t, 3*time.Second), p, 100); err != nil {
			t.Errorf("%v; meanwhile %d others were acknowledged", err, p.Stats().Acknowledged-before)
		}
		cancel()
		senders.Wait()
	})
}

func TestGroupThatNeedsMoreBuffersThanThereAreIsRefused(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{MemoryBytes: 1 << 20, BatchBytes: 1})
		_, err := p.Submit(within(t, time.Second), slices.Repeat([]evenkeel.Record{{Topic: rigTopic}}, 2000)...)
		mustFailWith(t, err, evenkeel.ErrTooLarge, "more buffers")
	})
}

func TestReceiptEndsWhenItsTopicIsGoneAndTheSpoolIsFull(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir(), SpoolBytes: 1 << 20})
		r.offer(p, 50, time.Second)
		mustSucceed(t, r.DeleteTopic(rigTopic))
		r.size = 10_000
		g, err := r.submit(t.Context(), p, 300)
		mustSucceed(t, err)
		mustFailWith(t, g.receipt.Wait(within(t, 5*time.Second)), evenkeel.ErrUnknownTopic)
		if s := balanced(t, p); s.Pending > 0 || s.Stranded == 0 {
			t.Errorf("%+v", s)
		}
	})
}

func TestStalledPartitionsDoNotEachCountOnTheSpoolsLastRoom(t *testing.T) {
	withRig(t, 6, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir(), SpoolBytes: 1 << 20})
		r.offer(p, 50, time.Second)
		r.onAll(r.Kill)
		r.offer(p, 100, 2*time.Second)
		var records []evenkeel.Record
		for partition := range int32(6) {
			records = append(records, evenkeel.Record{Topic: rigTopic, Partition: evenkeel.To(partition), Value: make([]byte, 300_000)})
		}
		var receipts []*evenkeel.Receipt
		for _, record := range records {
			if receipt, err := p.Submit(t.Context(), record); err == nil {
				receipts = append(receipts, receipt)
			}
		}
		for _, receipt := range receipts {
			mustSucceed(t, receipt.Wait(within(t, time.Second)))
		}
		if _, err := p.Submit(t.Context(), records...); len(receipts) == 0 || !errors.Is(err, evenkeel.ErrSpoolFull) {
			t.Errorf("%d were accepted, and then: %v", len(receipts), err)
		}
	})
}
