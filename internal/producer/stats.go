package producer

import (
	"cmp"
	"errors"
	"slices"

	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/producer/health"
	"github.com/evenkeel/evenkeel/route"
)

// Stats and PartitionStats have the fields of their namesakes in package
// evenkeel, which explains them.
type Stats struct {
	Accepted  int64
	Recovered int64

	Acknowledged int64
	Spooled      int64
	NotWritten   int64
	Unknown      int64
	Pending      int64

	Rejected int64
	Moved    int64
	Stranded int64
	SetAside int64

	Stalls      int64
	SpoolDamage int64
	MemoryBytes int
	SpoolBytes  int64

	Partitions []PartitionStats
}

type PartitionStats struct {
	Topic     string
	Partition int32
	Leader    int32

	Acknowledged      int64
	AcknowledgedBytes int64
	Spooled           int64
	Pending           int64
	MemoryBytes       int
	Stalled           error
}

// Stats returns a snapshot.
func (p *Producer) Stats() Stats {
	p.mu.Lock()
	s := p.ledger.totals
	s.NotWritten, s.Unknown, s.MemoryBytes = p.ledger.failures.notWritten, p.ledger.failures.unknown, p.memory.budget.Used()
	s.Partitions = make([]PartitionStats, len(p.lanes.all))
	for i, l := range p.lanes.all {
		s.Partitions[i] = l.stats()
		s.Spooled += s.Partitions[i].Spooled
		s.Pending += s.Partitions[i].Pending
		if errors.Is(l.topic.gone, outcome.ErrUnknownTopic) {
			s.Stranded += l.disk.records
		}
	}
	s.Spooled += s.SetAside
	if p.config.spools() {
		s.SpoolBytes = p.disk.spool.Used()
		for id, u := range p.disk.unclaimed {
			s.Spooled += u.records
			if t := p.topics.byName[id.Topic]; t != nil && (t.lanes != nil && t.id != id.TopicID || errors.Is(t.err, outcome.ErrUnknownTopic)) {
				s.Stranded += u.records
			}
		}
	}
	p.mu.Unlock()
	slices.SortStableFunc(s.Partitions, func(a, b PartitionStats) int { return cmp.Compare(a.Topic, b.Topic) })
	return s
}

// Spreading returns each topic's report.
func (p *Producer) Spreading() map[string]route.Report {
	p.mu.Lock()
	defer p.mu.Unlock()
	reports := map[string]route.Report{}
	for name, t := range p.topics.byName {
		if t.lanes != nil {
			reports[name] = t.router.Report()
		}
	}
	return reports
}

func (l *lane) stats() PartitionStats {
	s := PartitionStats{
		Topic: l.topic.name, Partition: l.partition, Leader: l.state.Leader,
		Acknowledged: l.acknowledged, AcknowledgedBytes: l.acknowledgedBytes,
		Spooled: l.disk.records, MemoryBytes: l.account.Used(),
	}
	for _, q := range l.inMemory() {
		if q.saved != onDisk {
			s.Pending += int64(q.Count())
		}
	}
	if l.health.State() == health.Stalled {
		s.Stalled = l.stallCause
	}
	return s
}
