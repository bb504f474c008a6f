package producer

import (
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/health"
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
	*core
	lanes  *laneSet
	links  *linkSet
	topics *catalog
	ledger *ledger
	memory *memory

	spool *spool.Spool // nil if the producer has none
	wake  signal

	// round is held through a round, and guards the queues and these buffers.
	// It is taken before the producer's lock.
	round           sync.Mutex
	saving, loading []byte

	// The producer's lock guards the rest.
	copies    int      // memory that stalled lanes spend on batches that are on disk too; see spooler_park.go
	seeds     []string // through which the spool has reached its cluster
	forgetful bool     // the latest attempt to remember the cluster failed
	unclaimed map[spool.ID]unclaimedQueue
	turn      int   // the lane to save first
	err       error // of the latest write
	logged    bool  // an error, since the spool was last empty: a full one fails each time that it refills
}

// unclaimedQueue is a queue on disk that no lane is sending.
type unclaimedQueue struct {
	queue    *spool.Queue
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
	acked       int       // frames to remove in the next round
	refused     []refusal // to be set aside before those frames go
	resume      []int32   // sizes that the next batches must have, to match their inherited stamps

	writing     bool
	ackedUnsure int // frames of the write in progress whose batches have had their outcome
	savedAt     time.Time
	pressed     bool  // someone waits for its memory, or for a receipt
	err         error // of the latest attempt to save

	// ceiling caps unreadBytes while the lane moves. It falls by a quarter of
	// each replayed batch, so the replay outruns even a sender that never rests.
	ceiling  int64
	nextLoad int // the buffer that the next frame needs, if known
}

func (l *lane) spilled() bool { return l.disk.unread > 0 || l.disk.writing || len(l.tail) > 0 }

func (l *lane) wantsDisk() bool {
	return l.overdue || l.disk.unread > 0 || l.topic.remembered || l.topic.gone != nil
}

func (l *lane) outrunsReplay() bool {
	return !l.overdue && l.disk.unread > 0 && l.disk.unreadBytes > l.disk.ceiling
}

// boundForDisk is the memory that saving the lane would free.
func (l *lane) boundForDisk() (bytes int) {
	for _, q := range l.unstamped() {
		if q.saved != onDisk {
			bytes += q.Cap()
		}
	}
	return bytes
}

// unsaved is the size of the lane's batches that are not yet on disk.
func (l *lane) unsaved() (bytes int) {
	for _, batches := range [][]*queued{l.front, l.tail} {
		for _, q := range batches {
			if q.saved != onDisk {
				bytes += q.Size()
			}
		}
	}
	return bytes
}

// unspill lets the tail go straight to the broker once nothing on disk is before it.
func (l *lane) unspill() {
	if l.disk.unread == 0 && !l.disk.writing {
		l.front, l.tail = append(l.front, l.tail...), nil
	}
}

// open runs before any other goroutine does.
func (s *spooler) open(clusterID string) error {
	opened, err := spool.Open(s.config.Disk, s.config.SpoolDir, s.config.SpoolBytes)
	if err != nil {
		return fmt.Errorf("opening the spool: %w", err)
	}
	if err := opened.Bind(clusterID); err != nil {
		return errors.Join(fmt.Errorf("opening the spool: %w", err), opened.Close())
	}
	known, _ := opened.Known()
	maps.Copy(s.topics.known, known.Topics)
	s.seeds = mergeSeeds(s.config.Brokers, known.Seeds)
	s.ledger.totals.SetAside = opened.SetAsideRecords()
	s.ledger.totals.Recovered = s.ledger.totals.SetAside
	s.spool, s.wake, s.unclaimed = opened, newSignal(), map[spool.ID]unclaimedQueue{}
	for _, q := range opened.Queues {
		records, _ := q.Unread()
		s.unclaimed[q.ID] = unclaimedQueue{queue: q, records: int64(records)}
		s.ledger.totals.Recovered += int64(records)
	}
	for _, damage := range opened.Damage {
		if damage.Torn {
			s.logLocked(slog.LevelWarn, "the spool ends in an unfinished write", "detail", damage.String())
		} else {
			s.ledger.totals.SpoolDamage++
			s.logErrorLocked("part of the spool cannot be read", "detail", damage.String())
		}
	}
	return nil
}

// claimTopicsLocked looks up the topics that have records waiting on disk.
func (s *spooler) claimTopicsLocked() {
	if !s.config.spools() || s.stopped {
		return
	}
	for id := range s.unclaimed {
		if t := s.topics.byName[id.Topic]; t == nil {
			s.topics.loadLocked(id.Topic)
		} else if t.lanes == nil {
			s.topics.lookAgainLocked(t, time.Now())
		}
	}
}

func (s *spooler) claimingLocked() bool {
	for id, u := range s.unclaimed {
		if t := s.topics.byName[id.Topic]; t != nil && t.loading && !u.reported {
			return true
		}
	}
	return false
}

// claimQueueLocked gives a new lane its queue, with whatever an earlier producer left in it.
func (s *spooler) claimQueueLocked(l *lane) {
	id := spool.ID{Topic: l.topic.name, TopicID: l.topic.id, Partition: l.partition}
	q := s.unclaimed[id].queue
	if q == nil {
		l.disk.queue = s.spool.Queue(id)
		return
	}
	delete(s.unclaimed, id)
	l.disk = laneDisk{queue: q, resume: q.Handover.Records}
	l.disk.unread, l.disk.unreadBytes = q.Unread()
	l.disk.records, l.disk.ceiling = int64(l.disk.unread), l.disk.unreadBytes+replaySlack
	l.window.Resume(q.Handover)
	s.startWatchLocked()
	s.wake.raise()
}

// disownQueueLocked leaves a retired lane's records on disk. The caller holds the round.
func (s *spooler) disownQueueLocked(l *lane) {
	if len(l.disk.refused) == 0 {
		s.noteErrorLocked(l.disk.queue.Ack(l.disk.acked))
	}
	q := l.disk.queue
	q.Rewind()
	q.Handover = batch.Handover{} // it was of the frames that were first then
	if records, _ := q.Unread(); records > 0 {
		s.unclaimed[q.ID] = unclaimedQueue{queue: q, records: l.disk.records}
	} else {
		q.Drop()
	}
}

// reportUnclaimedLocked says which spooled records the topic, as it now is, cannot take.
func (s *spooler) reportUnclaimedLocked(t *topic) {
	if !s.config.spools() {
		return
	}
	var records int64
	for id, u := range s.unclaimed {
		if id.Topic == t.name && !u.reported {
			records, u.reported = records+u.records, true
			s.unclaimed[id] = u
		}
	}
	if cause := t.err; records > 0 {
		if t.lanes != nil {
			cause = errRecreated
		}
		s.logStrandedLocked(t, records, cause)
	}
}

func (s *spooler) logStrandedLocked(t *topic, records int64, cause error) {
	s.logErrorLocked("spooled records stay on disk; 'evenkeel spool inspect --records' prints them, and 'evenkeel spool resend' sends them again",
		"dir", s.config.SpoolDir, "topic", t.name, "records", records, "cause", cause)
}

// leaveLocked notes that a batch has had its outcome.
func (s *spooler) leaveLocked(l *lane, q *queued) {
	switch q.saved {
	case inMemory:
	case beingSaved:
		l.disk.ackedUnsure += q.frames
	case onDisk:
		l.disk.acked += q.frames
		l.disk.records -= int64(q.Count())
		l.disk.ceiling -= int64(q.Size() / 4)
		s.wake.raise()
	}
}

func (s *spooler) tendLocked(l *lane, now time.Time) {
	if l.overdue {
		l.disk.ceiling = l.disk.unreadBytes + replaySlack
	} else if l.disk.unread == 0 {
		l.disk.err = nil
	}
	if s.shouldSaveLocked(l, now) || s.shouldLoadLocked(l) || len(l.disk.refused) > 0 {
		s.wake.raise()
	}
}

// pressLocked makes a lane that is spooling sync at once, because someone waits
// for it. Those who come while a round is in progress share the next.
func (s *spooler) pressLocked(l *lane) {
	if s.spool != nil && l.wantsDisk() && l.disk.err == nil {
		l.disk.pressed = true
		s.wake.raise()
	}
}

// checkSpaceLocked refuses records whose receipt would have to wait for a spool
// that cannot take them. The lanes compete for its room, so all that they have
// yet to save counts.
func (s *spooler) checkSpaceLocked(l *lane, bytes int) error {
	if s.spool == nil || l.health.State() != health.Stalled {
		return nil
	}
	if l.disk.err != nil && l.unsaved() > 0 {
		return l.refusal(&s.config, l.disk.err)
	}
	const newFile = 32 << 10 // with its directories
	room := s.spool.Room() - int64(bytes+newFile)
	if room >= int64(s.memory.budget.Used())+int64(len(s.lanes.all))*newFile {
		return nil // there is no need to count
	}
	for _, other := range s.lanes.all {
		if unsaved := other.unsaved(); unsaved > 0 && other.wantsDisk() {
			room -= int64(unsaved + newFile)
		}
	}
	if room < 0 {
		return l.refusal(&s.config, outcome.ErrSpoolFull)
	}
	return nil
}

func (s *spooler) noteErrorLocked(err error) {
	if err == nil {
		return
	}
	if !s.logged {
		s.logErrorLocked("the spool cannot take or give up records", "cause", err)
	}
	s.err, s.logged = err, true
}

func (s *spooler) run() {
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-s.wake:
			s.round.Lock()
			s.remember()
			s.removeDelivered()
			s.save()
			s.park()
			s.load()
			s.round.Unlock()
		}
	}
}

func (s *spooler) lanesWhere(wanted func(*lane) bool) []*lane {
	s.mu.Lock()
	defer s.mu.Unlock()
	var lanes []*lane
	for _, l := range s.lanes.all {
		if wanted(l) {
			lanes = append(lanes, l)
		}
	}
	return lanes
}

// removeDelivered takes from the disk the frames whose batches have had their
// outcome. The records that Kafka refused are set aside first.
func (s *spooler) removeDelivered() {
	for _, l := range s.lanesWhere(func(l *lane) bool { return l.disk.acked > 0 || len(l.disk.refused) > 0 }) {
		s.mu.Lock()
		frames, refused := l.disk.acked, l.disk.refused
		s.mu.Unlock()
		if s.setAside(l, refused) {
			s.ack(l, frames)
		}
	}
}

func (s *spooler) ack(l *lane, frames int) {
	err := l.disk.queue.Ack(frames)
	s.mu.Lock()
	defer s.mu.Unlock()
	if l.disk.acked -= frames; frames > 0 && s.spool.Empty() {
		s.err, s.logged = nil, false
	}
	s.noteErrorLocked(err)
}
