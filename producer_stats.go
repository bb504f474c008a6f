package evenkeel

import (
	"cmp"
	"slices"

	"github.com/evenkeel/evenkeel/internal/producer/health"
)

// Stats is a snapshot of a producer. Counts are of records, since it started:
//
//	Accepted + Recovered = Acknowledged + Spooled + NotWritten + Unknown + Pending
type Stats struct {
	Accepted  int64 // by Send or SendSync
	Recovered int64 // found in the spool at the start

	Acknowledged int64
	Spooled      int64 // on disk now
	NotWritten   int64
	Unknown      int64
	Pending      int64 // only in memory now

	Rejected int64 // refused by Send or SendSync, and so not among Accepted
	Moved    int64 // of Accepted: given a MovedHeader

	// Stranded are those of Spooled whose topic was deleted and created again. They are never sent.
	Stranded int64

	Stalls      int64 // times that a partition stalled
	SpoolDamage int64 // places where the spool could not be read
	MemoryBytes int
	SpoolBytes  int64

	Partitions []PartitionStats // by topic, then partition
}

// PartitionStats is a snapshot of one partition of a producer.
type PartitionStats struct {
	Topic     string
	Partition int32
	Leader    int32 // -1 for none

	Acknowledged      int64
	AcknowledgedBytes int64 // before compression
	Spooled           int64
	Pending           int64
	MemoryBytes       int

	// Stalled says why the partition has stalled, and is nil if it has not.
	Stalled error
}

// Stats returns a snapshot. It may be called after Close, for the final counts.
func (p *Producer) Stats() Stats {
	p.mu.Lock()
	s := p.totals
	s.NotWritten, s.Unknown, s.MemoryBytes = p.failures.notWritten, p.failures.unknown, p.budget.Used()
	s.Partitions = make([]PartitionStats, len(p.lanes))
	for i, l := range p.lanes {
		s.Partitions[i] = l.stats()
		s.Spooled += s.Partitions[i].Spooled
		s.Pending += s.Partitions[i].Pending
	}
	if p.disk != nil {
		s.SpoolBytes = p.disk.spool.Used()
		for id, u := range p.disk.unclaimed {
			s.Spooled += u.records
			if t := p.topics[id.Topic]; t != nil && t.lanes != nil && t.id != id.TopicID {
				s.Stranded += u.records
			}
		}
	}
	p.mu.Unlock()
	slices.SortStableFunc(s.Partitions, func(a, b PartitionStats) int { return cmp.Compare(a.Topic, b.Topic) })
	return s
}

func (l *laneQueue) stats() PartitionStats {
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
