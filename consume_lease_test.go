package evenkeel_test

import (
	"context"
	"encoding/binary"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
)

// wire is one member's way to Kafka. While it is cut, requests vanish.
type wire struct{ cut, cutAtJoin atomic.Bool }

type wiredConn struct {
	net.Conn
	*wire
}

func (c wiredConn) Write(request []byte) (int, error) {
	if c.cutAtJoin.Load() && kmsg.Key(binary.BigEndian.Uint16(request[4:])) == kmsg.JoinGroup {
		c.cut.Store(true)
	}
	if c.cut.Load() {
		return len(request), nil
	}
	return c.Conn.Write(request)
}

// joinOver starts a member that takes half a second over each record.
func (s consumeStory) joinOver(w *wire, config evenkeel.ConsumerConfig) *groupMember {
	config.Connection.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := s.cluster.Dial(ctx, network, address)
		return wiredConn{conn, w}, err
	}
	m := s.join(config, func(context.Context, evenkeel.Message) error {
		time.Sleep(500 * time.Millisecond)
		return nil
	})
	s.Cleanup(func() { w.cutAtJoin.Store(false); w.cut.Store(false) })
	return m
}

func TestAMemberThatIsCutOffStopsBeforeAnotherTakesOver(t *testing.T) {
	for _, how := range []string{"classic", "in a join", "server"} {
		t.Run(how, func(t *testing.T) {
			tellConsumeStory(t, 1, func(s consumeStory) {
				s.write(0, strings.Repeat("k", 1000))
				config, w := evenkeel.ConsumerConfig{ServerAssignment: how == "server"}, new(wire)
				old := s.joinOver(w, config)
				old.awaitHandled(1)
				w.cutAtJoin.Store(how == "in a join")
				calls := 0
				next := s.join(config, func(context.Context, evenkeel.Message) error {
					if calls == 0 {
						calls = len(old.offsets(0))
					}
					return nil
				})
				time.Sleep(10 * time.Second)
				w.cut.Store(true)
				time.Sleep(2 * time.Minute)
				s.wantCommitted(1000)
				s.must(next.stop())
				if late := len(old.offsets(0)) - calls; late > 0 || old.logged("starting no more work") != 1 {
					s.Errorf("the old owner began %d calls after the new one, or did not say once that it stopped", late)
				}
			})
		})
	}
}

func TestAMemberThatIsHeardInTimeGoesOn(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, strings.Repeat("k", 400))
		w := new(wire)
		m := s.joinOver(w, evenkeel.ConsumerConfig{SessionTimeout: 2 * time.Minute})
		m.awaitHandled(1)
		w.cut.Store(true)
		time.Sleep(95 * time.Second)
		w.cut.Store(false)
		time.Sleep(2 * time.Minute)
		s.awaitCommit(0, 400)
		if len(m.offsets(0)) != 400 || m.logged("starting no more work") != 1 || m.logged("work has resumed") != 1 {
			s.Errorf("400 records took %d calls, or the pause was not logged", len(m.offsets(0)))
		}
	})
}

func TestAMemberWorksWhileItsJoinWaitsForASilentOne(t *testing.T) {
	tellConsumeStory(t, 2, func(s consumeStory) {
		s.write(0, strings.Repeat("k", 400))
		s.write(1, strings.Repeat("k", 400))
		w := new(wire)
		silent, busy := s.joinOver(w, evenkeel.ConsumerConfig{}), s.joinOver(new(wire), evenkeel.ConsumerConfig{})
		silent.awaitPartitions(1)
		busy.awaitPartitions(1)
		w.cut.Store(true)
		s.join(evenkeel.ConsumerConfig{}, nil)
		before := busy.monitor.Stats().Handled
		time.Sleep(43 * time.Second)
		if n := busy.monitor.Stats().Handled - before; n < 85 {
			s.Errorf("it handled %d records in 43 s", n)
		}
	})
}
