package sender

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

// modelLog is one Kafka partition, with the broker's rules for idempotence.
type modelLog struct {
	records   []int
	producers map[int64]*modelProducer
}

type modelProducer struct {
	epoch  int16
	next   int32
	recent []modelEntry // the last five batches
}

type modelEntry struct {
	sequence int32
	records  int
	offset   int64
}

// produce knows a duplicate by its sequence range alone, as Kafka does.
func (l *modelLog) produce(stamp batch.Stamp, records []int) Reply {
	p := l.producers[stamp.ProducerID]
	switch {
	case p == nil: // an unknown producer may start anywhere
		p = &modelProducer{epoch: stamp.Epoch, next: stamp.Sequence}
		l.producers[stamp.ProducerID] = p
	case stamp.Epoch < p.epoch:
		return refusal(kerr.InvalidProducerEpoch)
	case stamp.Epoch > p.epoch && stamp.Sequence != 0:
		return refusal(kerr.OutOfOrderSequenceNumber)
	case stamp.Epoch > p.epoch:
		*p = modelProducer{epoch: stamp.Epoch}
	}
	for _, earlier := range p.recent {
		if earlier.sequence == stamp.Sequence && earlier.records == len(records) {
			return Reply{Sent: true, Offset: earlier.offset}
		}
	}
	if stamp.Sequence != p.next {
		return refusal(kerr.OutOfOrderSequenceNumber)
	}
	entry := modelEntry{sequence: stamp.Sequence, records: len(records), offset: int64(len(l.records))}
	p.recent = append(p.recent[max(len(p.recent)-4, 0):], entry)
	p.next += int32(len(records))
	l.records = append(l.records, records...)
	return Reply{Sent: true, Offset: entry.offset}
}

// reloadSnapshot keeps only each producer's last batch, as a restarted broker does.
func (l *modelLog) reloadSnapshot() {
	for _, p := range l.producers {
		p.recent = p.recent[max(len(p.recent)-1, 0):]
	}
}

func refusal(err *kerr.Error) Reply { return Reply{Sent: true, Code: err.Code, Offset: -1} }
