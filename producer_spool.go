package evenkeel

import (
	"fmt"
	"sync"
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/spool"
)

const (
	// saveInterval is how often a spilled lane's new records are synced to disk.
	saveInterval = 100 * time.Millisecond
	// replaySlack is how far arrivals may get ahead of a replay that has just begun.
	replaySlack = 8 * mebibyte
)

// spooler does the producer's disk work, in rounds, on one goroutine. Each step
// plans under the producer's lock, does its I/O without, and commits under it.
type spooler struct {
	spool *spool.Spool
	wake  signal

	// round is held through a round, and guards the queues and these buffers.
	// It is taken before the producer's lock.
	round           sync.Mutex
	saving, loading []byte

	// The producer's lock guards the rest.
	unclaimed map[spool.ID]unclaimedQueue
	turn      int   // the lane to save first
	err       error // of the latest write
	logged    bool  // an error, since the spool was last empty: a full one fails each time that it refills
}

// unclaimedQueue is a queue on disk that no lane is sending.
type unclaimedQueue struct {
	queue    *spool.Queue // nil once its topic is known to be gone for good
	records  int64
	reported bool
}

type saveState int

const (
	inMemory saveState = iota
	beingSaved
	onDisk
)

// laneDisk is a lane's view of its queue on disk.
type laneDisk struct {
	queue       *spool.Queue
	records     int64 // on disk and without an outcome
	unread      int   // of those, the ones that are not in the lane's front
	unreadBytes int64
	acked       int     // frames to remove in the next round
	resume      []int32 // sizes that the next batches must have, to match their inherited stamps

	writing     bool
	ackedUnsure int // frames of the write in progress whose batches have had their outcome
	savedAt     time.Time
	pressed     bool  // a Send waits for the memory
	err         error // of the latest attempt to save

	// ceiling caps unreadBytes while the lane moves. It falls by a quarter of
	// each replayed batch, so the replay outruns even a sender that never rests.
	ceiling  int64
	nextLoad int // the buffer that the next frame needs, if known
}

func (l *laneQueue) spilled() bool { return l.disk.unread > 0 || l.disk.writing || len(l.tail) > 0 }

func (l *laneQueue) wantsDisk() bool { return l.overdue || l.disk.unread > 0 }

func (l *laneQueue) outrunsReplay() bool {
	return !l.overdue && l.disk.unread > 0 && l.disk.unreadBytes > l.disk.ceiling
}

// boundForDisk is the memory that saving the lane would free.
func (l *laneQueue) boundForDisk() (bytes int) {
	for _, q := range l.unstamped() {
		if q.saved != onDisk {
			bytes += q.Cap()
		}
	}
	return bytes
}

// unspill lets the tail go straight to the broker once nothing on disk is before it.
func (l *laneQueue) unspill() {
	if l.disk.unread == 0 && !l.disk.writing {
		l.front, l.tail = append(l.front, l.tail...), nil
	}
}

func (p *Producer) openSpool(clusterID string) error {
	s, err := spool.Open(p.config.SpoolDir, clusterID, p.config.SpoolBytes)
	if err != nil {
		return fmt.Errorf("opening the spool: %w", err)
	}
	p.disk = &spooler{spool: s, wake: newSignal(), unclaimed: map[spool.ID]unclaimedQueue{}}
	for _, q := range s.Queues {
		records, _ := q.Unread()
		p.disk.unclaimed[q.ID] = unclaimedQueue{queue: q, records: int64(records)}
		p.totals.Recovered += int64(records)
	}
	for _, damage := range s.Damage {
		if damage.Torn {
			p.log(levelWarn, "the spool ends in an unfinished write", "detail", damage.String())
		} else {
			p.totals.SpoolDamage++
			p.logError("part of the spool cannot be read", "detail", damage.String())
		}
	}
	return nil
}

// claimSpooledTopics looks up the topics that have records waiting on disk.
func (p *Producer) claimSpooledTopics() {
	if p.disk == nil || p.stopped {
		return
	}
	for id := range p.disk.unclaimed {
		if p.topics[id.Topic] == nil {
			p.loadTopic(id.Topic)
		}
	}
}

func (p *Producer) claimingSpool() bool {
	for id, u := range p.disk.unclaimed {
		if t := p.topics[id.Topic]; t != nil && t.loading && !u.reported {
			return true
		}
	}
	return false
}

// claimQueue gives a new lane its queue, with whatever an earlier producer left in it.
func (p *Producer) claimQueue(l *laneQueue) {
	id := spool.ID{Topic: l.topic.name, TopicID: l.topic.id, Partition: l.partition}
	q := p.disk.unclaimed[id].queue
	if q == nil {
		l.disk.queue = p.disk.spool.NewQueue(id)
		return
	}
	delete(p.disk.unclaimed, id)
	l.disk = laneDisk{queue: q, resume: q.Handover.Records}
	l.disk.unread, l.disk.unreadBytes = q.Unread()
	l.disk.records, l.disk.ceiling = int64(l.disk.unread), l.disk.unreadBytes+replaySlack
	l.window.Resume(q.Handover)
	p.startWatch()
	p.disk.wake.raise()
}

// disownQueue leaves a retired lane's records on disk. The caller holds the round.
func (p *Producer) disownQueue(l *laneQueue) {
	p.noteSpoolError(l.disk.queue.Ack(l.disk.acked))
	if l.disk.records > 0 {
		p.disk.unclaimed[l.disk.queue.ID] = unclaimedQueue{records: l.disk.records}
	}
}

// reportUnclaimed says which spooled records the topic, as it now is, cannot take.
func (p *Producer) reportUnclaimed(t *topic) {
	if p.disk == nil {
		return
	}
	var records int64
	for id, u := range p.disk.unclaimed {
		if id.Topic == t.name && !u.reported {
			records, u.reported = records+u.records, true
			p.disk.unclaimed[id] = u
		}
	}
	if cause := t.err; records > 0 {
		if t.lanes != nil {
			cause = errRecreated
		}
		p.logError("spooled records stay on disk", "topic", t.name, "records", records, "cause", cause)
	}
}

// leaveSpool notes that a batch has had its outcome.
func (p *Producer) leaveSpool(l *laneQueue, q *queued) {
	switch q.saved {
	case inMemory:
	case beingSaved:
		l.disk.ackedUnsure += q.frames
	case onDisk:
		l.disk.acked += q.frames
		l.disk.records -= int64(q.Count())
		l.disk.ceiling -= int64(q.Size() / 4)
		p.disk.wake.raise()
	}
}

func (p *Producer) tendSpool(l *laneQueue, now time.Time) {
	if l.overdue {
		l.disk.ceiling = l.disk.unreadBytes + replaySlack
	} else if l.disk.unread == 0 {
		l.disk.err = nil
	}
	if p.shouldSave(l, now) || p.shouldLoad(l) {
		p.disk.wake.raise()
	}
}

func (p *Producer) noteSpoolError(err error) {
	if err == nil {
		return
	}
	if !p.disk.logged {
		p.logError("the spool cannot take or give up records", "cause", err)
	}
	p.disk.err, p.disk.logged = err, true
}

func (p *Producer) runSpool() {
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-p.disk.wake:
			p.disk.round.Lock()
			p.removeDelivered()
			p.save()
			p.load()
			p.disk.round.Unlock()
		}
	}
}

func (p *Producer) lanesWhere(wanted func(*laneQueue) bool) []*laneQueue {
	p.mu.Lock()
	defer p.mu.Unlock()
	var lanes []*laneQueue
	for _, l := range p.lanes {
		if wanted(l) {
			lanes = append(lanes, l)
		}
	}
	return lanes
}

func (p *Producer) removeDelivered() {
	for _, l := range p.lanesWhere(func(l *laneQueue) bool { return l.disk.acked > 0 }) {
		p.mu.Lock()
		frames := l.disk.acked
		l.disk.acked = 0
		p.mu.Unlock()
		p.ack(l, frames)
	}
}

func (p *Producer) ack(l *laneQueue, frames int) {
	err := l.disk.queue.Ack(frames)
	p.mu.Lock()
	defer p.mu.Unlock()
	if frames > 0 && p.disk.spool.Used() == 0 {
		p.disk.err, p.disk.logged = nil, false
	}
	p.noteSpoolError(err)
}
