package producer_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/internal/testing/powercut"
	"github.com/evenkeel/evenkeel/keeltest"
)

const cutSpoolDir = "/spool"

// poison is the key of the records that the brokers refuse.
var poison = []byte("poison")

// machine is a producer's disk and network, which fail together, and a note of
// what its callers were told. Broker p leads partition p.
type machine struct {
	t       *testing.T
	brokers *keeltest.Cluster
	disk    *powercut.Disk
	p       *producer.Producer // nil if it could not start

	sent      uint64
	unflushed []uint64
	mu        sync.Mutex
	safe      map[uint64]bool // by a receipt, Flush or Close
	refused   map[uint64]bool // as not written
	poisoned  map[uint64]bool
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, disk: powercut.New(), safe: map[uint64]bool{}, refused: map[uint64]bool{}, poisoned: map[uint64]bool{}}
	m.brokers = keeltest.New(t, keeltest.Config{InMemory: true, Brokers: 2, Topics: map[string]int32{"orders": 2}})
	m.brokers.Fake().ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		m.brokers.Fake().KeepControl()
		response := refusePoison(request.(*kmsg.ProduceRequest))
		return response, nil, response != nil
	})
	return m
}

// refusePoison names the bad records as Kafka does. It returns nil if there are none.
func refusePoison(request *kmsg.ProduceRequest) kmsg.Response {
	if len(request.Topics) == 0 {
		return nil
	}
	topic := request.Topics[0]
	part := topic.Partitions[0] // A broker leads only one.
	if !bytes.Contains(part.Records, poison) {
		return nil
	}
	refusal := kmsg.NewProduceResponseTopicPartition()
	refusal.Partition, refusal.ErrorCode = part.Partition, kerr.InvalidRecord.Code
	frame := batch.Plain(part.Records)
	b := frame.Load(make([]byte, frame.Space()))
	for i, r := range b.Records() {
		if bytes.Equal(r.Key, poison) {
			refusal.ErrorRecords = append(refusal.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: int32(i)})
		}
	}
	response := request.ResponseKind().(*kmsg.ProduceResponse)
	response.Topics = []kmsg.ProduceResponseTopic{{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceResponseTopicPartition{refusal}}}
	return response
}

// poweredConn sends nothing once the power is off. Otherwise what is only in
// memory could still reach Kafka, and hide a loss.
type poweredConn struct {
	net.Conn
	disk *powercut.Disk
}

func (c poweredConn) Write(data []byte) (int, error) {
	if c.disk.Stopped() {
		return 0, powercut.ErrOff
	}
	return c.Conn.Write(data)
}

func (m *machine) within(d time.Duration) context.Context {
	if m.disk.Stopped() {
		d = 0
	}
	ctx, cancel := context.WithTimeout(m.t.Context(), d)
	m.t.Cleanup(cancel)
	return ctx
}

func (m *machine) start() {
	disk := m.disk
	m.p, _ = producer.New(m.within(time.Minute), producer.Config{
		Brokers: m.brokers.Addrs(), Connection: cluster.Connection{Dial: func(ctx context.Context, network, address string) (net.Conn, error) {
			conn, err := m.brokers.Dial(ctx, network, address)
			return poweredConn{conn, disk}, err
		}},
		OnStall: producer.StallSpool, SpoolDir: cutSpoolDir, SpoolBytes: 1 << 20, Disk: disk,
		Acks: producer.AcksAll, Linger: 5 * time.Millisecond, BatchBytes: 1_000_000, MemoryBytes: 1 << 20,
		DeliveryTimeout: time.Minute, RequestTimeout: 2 * time.Second, MetadataInterval: 5 * time.Second,
		Logger:  slog.New(slog.DiscardHandler),
		Stalled: func(_ string, _, _ int32, cause error) error { return cause },
		OnFailure: func(result producer.Result) {
			id, _, _ := logcheck.Parse(result.Record.Value)
			m.hear(disk, id, result.Err)
		},
	})
}

// hear notes a record's outcome. A machine without power hears of no failure.
func (m *machine) hear(disk *powercut.Disk, id uint64, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil || errors.Is(err, outcome.ErrSpooled) && !errors.Is(err, outcome.ErrNotWritten) {
		m.safe[id] = true
	} else if errors.Is(err, outcome.ErrNotWritten) && !disk.Stopped() {
		m.refused[id] = true
	}
}

// fill makes the next record, for partition 0 if its kind is '0' and so on, or poison for partition 0.
func (m *machine) fill(r *producer.Record, kind rune) uint64 {
	m.sent++
	r.Topic, r.Key, r.Value, r.Named, r.Fixed = "orders", []byte{byte(kind)}, logcheck.Value(nil, m.sent, m.sent, 100), true, true
	if r.Home = kind - '0'; kind == 'x' {
		r.Key, r.Home, m.poisoned[m.sent] = poison, 0, true
	}
	return m.sent
}

func (m *machine) send(kinds string) {
	for _, kind := range kinds {
		var r producer.Record
		id := m.fill(&r, kind)
		if err := m.p.Send(m.within(5*time.Second), &r); err != nil {
			m.hear(m.disk, id, err)
		} else {
			m.unflushed = append(m.unflushed, id)
		}
	}
}

func (m *machine) submit(kinds string) {
	group, first := producer.NewGroup(len(kinds)), m.sent+1
	for i, kind := range kinds {
		m.fill(&group.Records[i], kind)
	}
	var receipt producer.Receipt
	err := m.p.Submit(m.within(5*time.Second), group, &receipt)
	accepted := err == nil
	if accepted {
		_ = receipt.Wait(m.within(5 * time.Second)) // Each record's outcome says more.
	}
	for i := range len(kinds) {
		if accepted {
			_, err = receipt.Outcome(i)
		}
		m.hear(m.disk, first+uint64(i), err)
	}
}

// vouch notes whether Flush or Close has called the records safe.
func (m *machine) vouch(safe bool) {
	for _, id := range m.unflushed {
		if safe {
			m.hear(m.disk, id, nil)
		}
	}
	m.unflushed = nil
}

func (m *machine) close(patience time.Duration) {
	_ = m.p.Close(m.within(patience)) // It fails for what was set aside too, which is safe.
	s := m.p.Stats()
	m.vouch(s.NotWritten+s.Unknown+s.Pending == 0)
	m.p = nil
}

// run is the story: it has an outage with a batch in doubt, a replay with a
// refusal, a Close with records in memory, and a start while no broker answers.
func (m *machine) run() {
	if m.start(); m.p != nil {
		m.submit("01")
		m.brokers.LoseReplies(0)
		m.submit("001")
		m.brokers.Kill(0)
		m.send("0x01")
		m.vouch(m.p.Flush(m.within(5*time.Second)) == nil)
		m.submit("00")
		m.brokers.Heal(0)
		<-m.within(3 * time.Second).Done()
		m.submit("01")

		m.brokers.LoseReplies(0)
		m.brokers.Kill(1)
		m.submit("011")
		m.send("0x011")
		m.close(20 * time.Millisecond)
	}
	m.brokers.Kill(0)
	m.brokers.Kill(1)
	if m.start(); m.p != nil {
		m.submit("01")
		m.brokers.Heal(0)
		m.send("01")
		m.close(3 * time.Second)
	}
	m.brokers.Heal(0)
	m.brokers.Heal(1)
}

// recoverAndAudit cuts the power, lets a new producer deliver what it finds, and checks the promises.
func (m *machine) recoverAndAudit(seed uint64, mode logcheck.Mode) error {
	m.disk = m.disk.AfterCut(seed)
	if m.start(); m.p == nil {
		return errors.New("the producer does not start again")
	}
	m.submit("01")
	engine := m.p
	m.close(time.Minute)
	if s := engine.Stats(); s.Spooled != s.SetAside || s.SpoolDamage > 0 || !m.safe[m.sent] {
		return fmt.Errorf("it does not recover: %+v", s)
	}

	checker, aside := logcheck.NewChecker(mode), m.setAside()
	for id := uint64(1); id <= m.sent; id++ {
		switch {
		case aside[id] && !m.poisoned[id]:
			return fmt.Errorf("record %d is set aside, though Kafka would take it", id)
		case m.safe[id] && m.poisoned[id] && !aside[id]:
			return fmt.Errorf("record %d was safe and then refused, and is not set aside", id)
		case m.safe[id] && !m.poisoned[id]:
			checker.Require(id)
		case m.refused[id]:
			checker.Forbid(id)
		default:
			checker.Allow(id)
		}
	}
	if err := logcheck.Read(m.t.Context(), []kgo.Opt{kgo.SeedBrokers(m.brokers.Addrs()...), kgo.Dialer(m.brokers.Dial)}, "orders", checker.Add); err != nil {
		return err
	}
	return checker.Report().Err()
}

func (m *machine) setAside() map[uint64]bool {
	found, err := spool.Read(m.disk, cutSpoolDir)
	if err != nil {
		m.t.Fatal(err)
	}
	aside := map[uint64]bool{}
	for _, q := range found.Aside {
		for frame, _ := q.Peek(new([]byte)); frame != nil; frame, _ = q.Peek(new([]byte)) {
			q.Take(frame)
			frame, _ = q.Split(frame)
			b := frame.Load(make([]byte, frame.Space()))
			for _, r := range b.Records() {
				id, _, _ := logcheck.Parse(r.Value)
				aside[id] = true
			}
		}
	}
	return aside
}

// Without a fault, the story has to reach all that the sweeps are about.
func TestCutStoryIsSafeAndExactWithoutAFault(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newMachine(t)
		m.run()
		if err := m.recoverAndAudit(0, logcheck.Mode{}); err != nil || len(m.safe) != int(m.sent) || m.sent < 27 || len(m.setAside()) != 2 {
			t.Errorf("%d of %d records are safe, and %v set aside: %v", len(m.safe), m.sent, m.setAside(), err)
		}
	})
}

func TestWhatWasCalledSafeSurvivesAFaultAtEveryDiskOperation(t *testing.T) {
	faults := map[string]func(disk *powercut.Disk, op int){
		"a cut":    (*powercut.Disk).StopAt,
		"an error": func(disk *powercut.Disk, op int) { disk.FailAt(op, syscall.EIO) },
	}
	rounds := map[bool]int{false: 1, true: 10}[os.Getenv("EVENKEEL_FULL") != ""]
	stride := map[bool]int{false: 1, true: 11}[powercut.UnderRaceDetector()]
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for round := range rounds {
				op := 1
				for reached := true; reached && !t.Failed(); op += stride {
					synctest.Test(t, func(t *testing.T) {
						m := newMachine(t)
						fault(m.disk, op)
						m.run()
						reached = m.disk.Ops() >= op
						// Seed 0 loses all that is not synced, so every other cut has it.
						seed := uint64((op + round) % 2 * (op + round*1000))
						if err := m.recoverAndAudit(seed, logcheck.Mode{AtLeastOnce: true}); err != nil {
							t.Errorf("at operation %d, with seed %d: %v", op, seed, err)
						}
					})
				}
				t.Logf("the story has fewer than %d operations", op-stride)
			}
		})
	}
}
