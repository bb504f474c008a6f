// Package ibmsarama spreads released and hot keys for a sarama producer.
package ibmsarama

import (
	"slices"

	"github.com/IBM/sarama"

	"github.com/evenkeel/evenkeel/adapters"
	"github.com/evenkeel/evenkeel/adapters/internal/topics"
	"github.com/evenkeel/evenkeel/route"
)

// Partitioner returns a value for Config.Producer.Partitioner that places keys
// by hash and spreads those of the given topics. With [route.FNV1a], pinned
// keys stay where sarama's default puts them. As with that default, a message
// without a key goes to a random writable partition.
//
// A spread message gains [route.MovedHeader] and [route.MovedForHeader], which
// need a Config.Version of 0.11 or later. Any header of those names that a
// message already has is dropped.
func Partitioner(hash route.Hash, spreads ...adapters.Spread) sarama.PartitionerConstructor {
	configs := topics.NewConfigs(hash, spreads)
	return func(topic string) sarama.Partitioner {
		return partitioner{configs.NewRouter(topic), sarama.NewRandomPartitioner(topic)}
	}
}

type partitioner struct {
	router  *topics.Router
	keyless sarama.Partitioner
}

func (partitioner) RequiresConsistency() bool { return true }

// MessageRequiresConsistency holds for spread keys too. Otherwise sarama would
// offer only the writable partitions, and an index would not be a partition.
func (partitioner) MessageRequiresConsistency(m *sarama.ProducerMessage) bool { return m.Key != nil }

func (p partitioner) Partition(m *sarama.ProducerMessage, partitions int32) (int32, error) {
	m.Headers = topics.Without(m.Headers, func(h sarama.RecordHeader) bool { return topics.IsMark(string(h.Key)) })
	if m.Key == nil {
		return p.keyless.Partition(m, partitions)
	}
	key, err := m.Key.Encode()
	if err != nil {
		return -1, err
	}
	if key == nil {
		key = []byte{} // sarama hashes a Key that encodes to nothing
	}
	size := len(key)
	if m.Value != nil {
		size += m.Value.Length()
	}
	placed, err := p.router.Route(key, size, partitions)
	if err != nil {
		return -1, err
	}
	if placed.Reason != route.NotMoved {
		moved := sarama.RecordHeader{Key: []byte(route.MovedHeader), Value: []byte(placed.Reason.String())}
		movedFor := sarama.RecordHeader{Key: []byte(route.MovedForHeader), Value: route.AppendMovedFor(nil, m.Topic, key)}
		m.Headers = append(slices.Clip(m.Headers), moved, movedFor)
	}
	return placed.Partition, nil
}
