package evenkeel

import "github.com/evenkeel/evenkeel/route"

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

	// Stranded are those of Spooled whose topic was deleted. They are not sent
	// to a new topic of that name.
	Stranded int64

	// SetAside are those of Spooled that Kafka refused. They stay on disk, out of
	// their partition's way, until the command 'evenkeel spool resend' sends them again.
	SetAside int64

	Stalls      int64 // times that a partition stalled
	SpoolDamage int64 // places where the spool could not be read
	MemoryBytes int
	SpoolBytes  int64

	Partitions []PartitionStats // by topic, then partition; a topic that is idle for 5 minutes is left out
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
	s := p.engine.Stats()
	partitions := make([]PartitionStats, len(s.Partitions))
	for i, partition := range s.Partitions {
		partitions[i] = PartitionStats(partition)
	}
	return Stats{
		Accepted: s.Accepted, Recovered: s.Recovered,
		Acknowledged: s.Acknowledged, Spooled: s.Spooled, NotWritten: s.NotWritten, Unknown: s.Unknown, Pending: s.Pending,
		Rejected: s.Rejected, Moved: s.Moved, Stranded: s.Stranded, SetAside: s.SetAside,
		Stalls: s.Stalls, SpoolDamage: s.SpoolDamage, MemoryBytes: s.MemoryBytes, SpoolBytes: s.SpoolBytes,
		Partitions: partitions,
	}
}

// Spreading says for each topic which keys are hot now and why, and how evenly
// this producer has sent. Under [route.Config.Rehearse] it says what spreading
// would have done. A topic that is idle for 5 minutes is left out, and starts
// afresh. It may be called after Close.
func (p *Producer) Spreading() map[string]route.Report { return p.engine.Spreading() }
