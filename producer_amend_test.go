package evenkeel_test

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/route"
)

func TestLongOutageCostsNoRecordOnATopicThatRefusesOldTimes(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.refuseRecords(kerr.InvalidTimestamp, func(_ *kmsg.Record, millis int64) bool { return time.Since(time.UnixMilli(millis)) > time.Minute })
		config := evenkeel.ProducerConfig{SpoolDir: t.TempDir()}
		p := r.producer(config)
		r.offer(p, 50, time.Second)
		r.LoseReplies(0)
		r.offer(p, 50, time.Second) // some of these are stored, and must not be again
		timed := r.next()
		timed.Time = time.Now()
		r.checker.Forbid(r.sent)
		mustSucceed(t, p.Send(t.Context(), timed))
		r.send(p, 20)
		mustSucceed(t, p.Close(within(t, time.Second)))
		time.Sleep(time.Hour)
		r.Heal(0)

		p = r.producer(config)
		err := p.Close(t.Context())
		if mustFailWith(t, err, evenkeel.ErrRefused, "1 record set aside"); errors.Is(err, evenkeel.ErrNotWritten) {
			t.Errorf("a caller would send it again: %v", err)
		}
		r.audit(r.readOptions())
		if s := balanced(t, r.producer(config)); s.SetAside != 1 || s.Spooled != 1 {
			t.Errorf("after a restart: %+v", s)
		}
	})
}

func TestTimesThatAreRefusedHoweverFreshAreNotTriedForEver(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		r.refuseRecords(kerr.InvalidTimestamp, func(*kmsg.Record, int64) bool { return true })
		_, err := r.producer(evenkeel.ProducerConfig{}).SendSync(within(t, time.Second), r.next())
		mustFailWith(t, err, evenkeel.ErrRefused, "not written")
	})
}

func TestBatchCorruptedInTransitIsSentAgain(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		r.failProduce(0, kerr.CorruptMessage, 10)
		r.offer(p, 100, time.Second)
		r.finish(p)
	})
}

func TestOnlyTheDefaultCodecIsGivenUp(t *testing.T) {
	for _, code := range []*kerr.Error{kerr.UnsupportedCompressionType, kerr.UnsupportedForMessageFormat} {
		withRig(t, 2, func(t *testing.T, r *rig) {
			r.interceptBatches(func(b *kmsg.RecordBatch) (*kerr.Error, []int32) {
				if b.Attributes&7 != 0 {
					return code, nil
				}
				return nil, nil
			})
			p := r.producer(evenkeel.ProducerConfig{SpoolDir: t.TempDir()})
			r.offer(p, 1000, time.Second)
			if r.finish(p); r.log.count("go uncompressed") != 1 {
				t.Errorf("log:\n%s", &r.log)
			}
			p = r.producer(evenkeel.ProducerConfig{Compression: evenkeel.CompressionSnappy})
			r.send(p, 100)
			mustFailWith(t, p.Flush(t.Context()), evenkeel.ErrRefused)
		})
	}
}

func TestServiceWithoutConfigsTakesKeysThatStayHome(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(kmsg.DescribeConfigs.Int16(), -1)
		r := newRig(t, 2, kfake.MaxVersions(versions))
		spreading := r.producer(evenkeel.ProducerConfig{Routing: route.Config{Spread: route.SpreadHot}})
		mustFailWith(t, r.try(t.Context(), spreading), evenkeel.ErrNotWritten, "does not describe configs")
		p := r.producer(evenkeel.ProducerConfig{})
		mustSucceed(t, r.try(within(t, time.Millisecond), p))
		r.finish(p)
	})
}

// measuredConn notes the length of the largest request that starts a write.
type measuredConn struct {
	net.Conn
	left    int
	largest *atomic.Int64
}

func (c *measuredConn) Write(data []byte) (int, error) {
	if c.left == 0 && len(data) >= 4 {
		c.left = 4 + int(binary.BigEndian.Uint32(data))
		for seen := c.largest.Load(); int64(c.left) > seen && !c.largest.CompareAndSwap(seen, int64(c.left)); {
			seen = c.largest.Load()
		}
	}
	c.left -= len(data)
	return c.Conn.Write(data)
}

func TestRequestsStayWithinTheirLimit(t *testing.T) {
	for _, test := range []struct {
		config evenkeel.ProducerConfig
		limit  int64
	}{
		{evenkeel.ProducerConfig{RequestBytes: 100_000}, 100_000},
		{evenkeel.ProducerConfig{RequestBytes: 100_000, Acks: evenkeel.AcksNone}, 100_000},
		{evenkeel.ProducerConfig{Acks: evenkeel.AcksNone}, 1_046_528},
	} {
		withRig(t, 30, func(t *testing.T, r *rig) {
			config, largest := r.complete(test.config), new(atomic.Int64)
			config.Compression = evenkeel.CompressionNone
			config.Connection.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := r.Dial(ctx, network, address)
				return &measuredConn{Conn: conn, largest: largest}, err
			}
			p := startProducer(t, config)
			r.size = 5000
			r.send(p, 3000)
			for r.size = config.RequestBytes; r.size > 0 && r.try(t.Context(), p) != nil; { // until the largest record that fits
				r.size--
			}
			mustSucceed(t, p.Flush(t.Context()))
			time.Sleep(time.Second) // without replies, nothing says when the brokers have read it all
			if r.finish(p); config.RequestBytes > 0 && largest.Load() < test.limit-100 {
				t.Errorf("the limit was never approached: %d bytes", largest.Load())
			}
			if largest.Load() > test.limit {
				t.Errorf("a request took %d bytes, over %d", largest.Load(), test.limit)
			}
		})
	}
}

func TestOldRecordInDoubtIsNotSentToABrokerThatHasForgottenUs(t *testing.T) {
	for _, forgotten := range []bool{false, true} {
		withRig(t, 1, func(t *testing.T, r *rig) {
			p := r.producer(evenkeel.ProducerConfig{})
			r.offer(p, 50, time.Second)
			r.LoseReplies(0)
			time.AfterFunc(time.Second, func() {
				if forgotten {
					r.Kill(0)
				}
				r.Heal(0)
			})
			old := r.next()
			old.Time = time.Now().Add(-48 * time.Hour)
			if _, err := p.SendSync(within(t, 2*time.Second), old); forgotten {
				mustFailWith(t, err, evenkeel.ErrUnknown, "no longer knows")
			} else {
				mustSucceed(t, err)
			}
			r.send(p, 10)
			mustSucceed(t, p.Flush(t.Context()))
			r.audit(r.readOptions())
		})
	}
}

func TestRefusedBurstLeavesNoStaleTimeBehind(t *testing.T) {
	withRig(t, 1, func(t *testing.T, r *rig) {
		p := r.producer(evenkeel.ProducerConfig{})
		for range 40 {
			mustFailWith(t, p.Send(t.Context(), evenkeel.Record{Topic: rigTopic, Partition: evenkeel.To(9)}), evenkeel.ErrNotWritten)
		}
		time.Sleep(4 * time.Minute)
		now := time.Now()
		r.relax(logcheck.Mode{})
		r.send(p, 1)
		if r.finish(p); !r.stored()[0].Timestamp.Equal(now.Truncate(time.Millisecond)) {
			t.Errorf("stamped %v at %v", r.stored()[0].Timestamp, now)
		}
	})
}
