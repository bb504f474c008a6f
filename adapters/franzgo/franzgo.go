// Package franzgo spreads released and hot keys for a franz-go client.
package franzgo

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/adapters"
	"github.com/evenkeel/evenkeel/adapters/internal/topics"
	"github.com/evenkeel/evenkeel/route"
)

// Options returns the client options that place keys by hash and spread those
// of the given topics. With [route.Murmur2], pinned keys stay where franz-go's
// default puts them. Records without a key are left to that default.
//
// A spread record is stored with [route.MovedHeader] and [route.MovedForHeader],
// which are taken off again before its promise is called. Any header of those
// names on a record that is given to the client is dropped.
func Options(hash route.Hash, spreads ...adapters.Spread) []kgo.Opt {
	return []kgo.Opt{
		kgo.RecordPartitioner(partitioner{topics.NewConfigs(hash, spreads)}),
		kgo.WithHooks(unmarker{}),
	}
}

type partitioner struct{ configs topics.Configs }

func (p partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	stock := kgo.UniformBytesPartitioner(64<<10, true, true, nil).ForTopic(topic)
	return topicPartitioner{stock.(kgo.TopicBackupPartitioner), p.configs.NewRouter(topic)}
}

// topicPartitioner has no OnNewBatch method, on purpose: with one, the client
// may ask twice about a record, which would then be counted twice.
type topicPartitioner struct {
	kgo.TopicBackupPartitioner // for records without a key
	router                     *topics.Router
}

// RequiresConsistency holds for spread keys too. Otherwise the client would
// offer only the writable partitions, and an index would not be a partition.
func (topicPartitioner) RequiresConsistency(r *kgo.Record) bool { return r.Key != nil }

func (p topicPartitioner) PartitionByBackup(r *kgo.Record, n int, backups kgo.TopicBackupIter) int {
	if r.Key == nil {
		return p.TopicBackupPartitioner.PartitionByBackup(r, n, backups)
	}
	placed, err := p.router.Route(r.Key, len(r.Key)+len(r.Value), int32(n))
	if err != nil {
		return -1 // the client fails the record
	}
	if placed.Reason != route.NotMoved {
		moved := kgo.RecordHeader{Key: route.MovedHeader, Value: []byte(placed.Reason.String())}
		movedFor := kgo.RecordHeader{Key: route.MovedForHeader, Value: route.AppendMovedFor(nil, r.Topic, r.Key)}
		r.Headers = append(slices.Clip(r.Headers), moved, movedFor)
	}
	return int(placed.Partition)
}

// unmarker takes the moved header off a record on its way in and out. The
// client measures a record just after each of these hooks, and adds and
// subtracts the sizes. Were they to differ, its count of buffered bytes would
// drift until MaxBufferedBytes held nothing back.
type unmarker struct{}

func (unmarker) OnProduceRecordBuffered(r *kgo.Record) { unmark(r) }

func (unmarker) OnProduceRecordUnbuffered(r *kgo.Record, _ error) { unmark(r) }

func unmark(r *kgo.Record) {
	r.Headers = topics.Without(r.Headers, func(h kgo.RecordHeader) bool { return topics.IsMark(h.Key) })
}
