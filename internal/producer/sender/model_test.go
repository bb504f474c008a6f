package sender

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

type fate int

const (
	acknowledged fate = iota + 1
	notWritten
	unknown
)

// packet is one attempt on a connection.
type packet struct {
	ticket  Ticket
	stamp   batch.Stamp
	records []int
	reply   Reply
}

// model drives a Window against a modelLog over connections that break. What a
// broken connection held may still arrive, in its order, at any later time.
type model struct {
	random *rand.Rand
	now    time.Time
	log    modelLog

	window   Window
	queue    [][]int
	unread   []packet // by the broker
	answered []packet // not yet read by us
	ghosts   [][]packet
	lastID   int64

	fates   []fate // by record
	offsets map[int]int64
	gaps    int
	deepest int
}

func newModel(seed uint64) *model {
	return &model{
		random: rand.New(rand.NewPCG(seed, 1)), now: time.Unix(1e9, 0), window: NewWindow(true),
		log: modelLog{producers: map[int64]*modelProducer{}}, offsets: map[int]int64{},
	}
}

func (m *model) accept() {
	var records []int
	for range 1 + m.random.IntN(3) { // few sizes, so that a reused range would often match
		records, m.fates = append(records, len(m.fates)), append(m.fates, 0)
	}
	m.queue = append(m.queue, records)
}

func (m *model) send() {
	if m.window.NeedsID() {
		m.lastID++
		m.window.SetID(m.lastID, 0)
	}
	for index, ok := m.window.Next(len(m.queue), m.now); ok; index, ok = m.window.Next(len(m.queue), m.now) {
		ticket, stamp := m.window.Send(index, len(m.queue[index]), m.now.UnixMilli())
		m.unread = append(m.unread, packet{ticket: ticket, stamp: stamp, records: m.queue[index]})
	}
	m.deepest = max(m.deepest, m.window.Flying())
}

// serve answers the oldest request, with a fault one time in every odds.
func (m *model) serve(odds int) {
	if len(m.unread) == 0 {
		return
	}
	p := m.unread[0]
	if odds > 0 && m.random.IntN(odds) == 0 {
		p.reply = m.faultyReply(p)
	} else {
		p.reply = m.log.produce(p.stamp, p.records)
	}
	m.unread, m.answered = m.unread[1:], append(m.answered, p)
}

func (m *model) faultyReply(p packet) Reply {
	before := []*kerr.Error{
		kerr.NotLeaderForPartition, kerr.NotEnoughReplicas, kerr.MessageTooLarge, kerr.InvalidRecord,
		kerr.CorruptMessage, kerr.TopicAuthorizationFailed, kerr.InvalidProducerIDMapping,
	}
	after := []*kerr.Error{kerr.NotLeaderForPartition, kerr.RequestTimedOut, kerr.NotEnoughReplicasAfterAppend, kerr.UnknownServerError}
	if m.random.IntN(2) == 0 {
		reply := refusal(before[m.random.IntN(len(before))])
		reply.BadRecords = []int32{m.random.Int32N(int32(len(p.records)))}
		return reply
	}
	if reply := m.log.produce(p.stamp, p.records); !reply.Stored() {
		return reply
	}
	return refusal(after[m.random.IntN(len(after))])
}

func (m *model) receive() {
	if len(m.answered) > 0 {
		m.window.Report(m.answered[0].ticket, m.answered[0].reply)
		m.answered = m.answered[1:]
		m.advance()
	}
}

func (m *model) disconnect() {
	written := m.random.IntN(len(m.unread) + 1)
	for i, p := range slices.Concat(m.answered, m.unread) {
		m.window.Report(p.ticket, Reply{Err: io.EOF, Sent: i < len(m.answered)+written})
	}
	m.ghosts = append(m.ghosts, m.unread[:written])
	m.unread, m.answered = nil, nil
	m.advance()
}

func (m *model) deliverLateCopy() {
	m.ghosts = slices.DeleteFunc(m.ghosts, func(packets []packet) bool { return len(packets) == 0 })
	if len(m.ghosts) > 0 {
		ghost := &m.ghosts[m.random.IntN(len(m.ghosts))]
		m.log.produce((*ghost)[0].stamp, (*ghost)[0].records)
		*ghost = (*ghost)[1:]
	}
}

func (m *model) advance() {
	for len(m.queue) > 0 {
		v, head := m.window.Step(m.now, m.random, false), m.queue[0]
		if v.PossibleLoss {
			m.gaps++
		}
		switch v.Kind {
		case Wait:
			return
		case Stored:
			for i := 0; i < len(head) && v.Offset >= 0; i++ {
				m.offsets[head[i]] = v.Offset + int64(i)
			}
			m.conclude(acknowledged)
		case Failed:
			m.conclude(map[bool]fate{true: unknown, false: notWritten}[v.Unknown])
		case Split:
			m.queue = slices.Replace(m.queue, 0, 1, head[:len(head)/2], head[len(head)/2:])
		case Prune:
			bad := int(v.BadRecords[0])
			m.fates[head[bad]] = notWritten
			if m.queue[0] = slices.Concat(head[:bad], head[bad+1:]); len(head) == 1 {
				m.queue = m.queue[1:]
			}
		case Retry, Stop:
		}
	}
}

func (m *model) conclude(f fate) {
	for _, record := range m.queue[0] {
		m.fates[record] = f
	}
	m.queue = m.queue[1:]
}

// step does one thing at random. With giveUp, it may also fail, move or hand over batches.
func (m *model) step(giveUp bool) {
	m.now = m.now.Add(time.Duration(m.random.IntN(50)) * time.Millisecond)
	switch n := m.random.IntN(100); {
	case n < 15:
		m.accept()
	case n < 35:
		m.send()
	case n < 60:
		m.serve(map[bool]int{true: 12}[giveUp])
	case n < 85:
		m.receive()
	case n < 88:
		m.disconnect()
	case n < 94:
		m.deliverLateCopy()
	case n < 96:
		m.disconnect() // a leader move or a restart
		m.log.reloadSnapshot()
	case giveUp:
		m.interfere(n)
	}
}

func (m *model) interfere(n int) {
	if m.disconnect(); len(m.queue) == 0 {
		return
	}
	switch {
	case n == 96:
		m.window.Abort(errors.New("deadline"))
		m.advance()
	case n == 97 && m.window.Withdraw():
		m.conclude(notWritten) // it goes to another partition
	case n == 98:
		handover := m.window.Handover()
		m.window = NewWindow(true)
		m.window.Resume(handover)
	}
}

func (m *model) settle() error {
	for rounds := 0; len(m.queue) > 0; rounds++ {
		if m.now = m.now.Add(time.Second); rounds > 10_000 {
			return fmt.Errorf("stuck at %+v", m.window)
		}
		m.send()
		m.serve(0)
		m.receive()
	}
	for len(m.ghosts) > 0 {
		m.deliverLateCopy()
	}
	return nil
}

func (m *model) check() error {
	at, latest := map[int]int64{}, -1
	for offset, record := range m.log.records {
		if _, twice := at[record]; twice || m.fates[record] == notWritten {
			return fmt.Errorf("record %d, of fate %d, is stored twice or though not written", record, m.fates[record])
		}
		if at[record] = int64(offset); m.fates[record] == acknowledged {
			if record < latest {
				return fmt.Errorf("record %d is stored after %d", record, latest)
			}
			latest = record
		}
	}
	for record, f := range m.fates {
		offset, stored := at[record]
		if said, ok := m.offsets[record]; f == 0 || f == acknowledged && !stored || ok && said != offset {
			return fmt.Errorf("record %d has fate %d at offset %d; stored: %v at %d", record, f, said, stored, offset)
		}
	}
	if m.gaps > 0 {
		return errors.New("a loss was reported, though the log lost nothing")
	}
	return nil
}

func TestWindowAgainstLostRepliesLateCopiesAndLeaderMoves(t *testing.T) {
	seen, deepest := map[fate]int{}, 0
	for seed := range uint64(*seeds) {
		m, giveUp := newModel(seed), seed%4 > 0
		for range 400 {
			m.step(giveUp)
		}
		if err := errors.Join(m.settle(), m.check()); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
		for record, f := range m.fates {
			if seen[f]++; f != acknowledged && !giveUp {
				t.Fatalf("seed %d: record %d failed, though only the network did", seed, record)
			}
		}
		deepest = max(deepest, m.deepest)
	}
	if len(seen) != 3 || deepest != MaxInFlight {
		t.Errorf("the model reached only fates %v, with %d batches in flight", seen, deepest)
	}
}
