package evenkeel_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
)

const lentSize = 40 << 10

// lend returns records whose values are each their own.
func (l *ledger) lend(n int) (records []evenkeel.Record) {
	l.size = lentSize
	for range n {
		l.value = nil
		r := l.next()
		r.Lent = true
		records = append(records, r)
	}
	return records
}

// reuse does what a caller may once the records have their outcomes.
func reuse(records ...evenkeel.Record) {
	for _, r := range records {
		clear(r.Value)
	}
}

func TestLentValuesMayBeReusedAsSoonAsTheyHaveAnOutcome(t *testing.T) {
	for name, story := range map[string]struct {
		fault  func(*rig)
		spools bool
	}{
		"acknowledged":           {fault: func(*rig) {}},
		"retried":                {fault: func(r *rig) { r.failProduce(0, kerr.NotEnoughReplicas, 2) }},
		"split":                  {fault: func(r *rig) { r.failProduce(0, kerr.MessageTooLarge, 1) }},
		"spooled while in doubt": {fault: func(r *rig) { r.LoseReplies(0) }, spools: true},
		"spooled unsent":         {fault: func(r *rig) { r.Kill(0) }, spools: true},
	} {
		for _, codec := range []evenkeel.Compression{evenkeel.CompressionNone, evenkeel.CompressionDefault} {
			t.Run(name, func(t *testing.T) {
				withRig(t, 3, func(t *testing.T, r *rig) {
					config := evenkeel.ProducerConfig{Compression: codec}
					if story.spools {
						config.SpoolDir = t.TempDir()
					}
					p := r.producer(config)
					r.send(p, 20)
					mustSucceed(t, p.Flush(t.Context()))
					story.fault(r)
					records := r.lend(24)
					receipt, err := p.Submit(t.Context(), records...)
					mustSucceed(t, err)
					mustSucceed(t, receipt.Wait(t.Context()))
					reuse(records...)
					r.Heal(0)
					r.finish(p)
				})
			})
		}
	}
}

func TestSendSyncKeepsNoLentValueWhenItStopsWaiting(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{Compression: evenkeel.CompressionNone})
		r.send(p, 1)
		mustSucceed(t, p.Flush(t.Context()))
		r.Kill(0)
		record := r.lend(1)[0]
		_, err := p.SendSync(within(t, time.Second), record)
		mustFailWith(t, err, evenkeel.ErrUnknown)
		reuse(record)
		r.Heal(0)
		r.finish(p)
	})
}

// A signal ends the senders' waits and the last Close together.
func TestCloseSpoolsALentValueWholeWhileItsSendSyncStopsWaiting(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		config := evenkeel.ProducerConfig{Compression: evenkeel.CompressionNone, SpoolDir: t.TempDir()}
		p := r.producer(config)
		r.send(p, 1)
		mustSucceed(t, p.Flush(t.Context()))
		r.Kill(0)
		var senders sync.WaitGroup
		stop := context.CancelFunc(func() {})
		for _, record := range r.lend(200) {
			ctx, cancel := context.WithCancel(t.Context())
			stopNext := stop
			stop = cancel
			senders.Go(func() {
				defer stopNext() // One after another, so that some stop while Close is saving.
				_, _ = p.SendSync(ctx, record)
				reuse(record)
			})
		}
		synctest.Wait()
		ended, end := context.WithCancel(t.Context())
		end()
		stop()
		mustSucceed(t, p.Close(ended))
		senders.Wait()
		r.Heal(0)
		r.finish(r.producer(config))
	})
}

func TestACallbackGetsALentValueThoughItsReceiptCameFirst(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		reused, whole := make(chan struct{}), 0
		p := r.producer(evenkeel.ProducerConfig{Compression: evenkeel.CompressionNone, BatchBytes: lentSize + 1000, OnSuccess: func(result evenkeel.Result) {
			<-reused
			if _, _, ok := logcheck.Parse(result.Record.Value); ok {
				whole++
			}
		}})
		records := r.lend(3)
		receipt, err := p.Submit(t.Context(), records...)
		mustSucceed(t, err)
		mustSucceed(t, receipt.Wait(t.Context()))
		reuse(records...)
		close(reused)
		if r.finish(p); whole != len(records) {
			t.Errorf("%d of %d callbacks had their value", whole, len(records))
		}
	})
}
