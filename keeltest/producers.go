package keeltest

import (
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// producerExpiry is Kafka's default for producer.id.expiration.ms.
const producerExpiry = 24 * time.Hour

// producers answers DescribeProducers. kfake lists only those in a transaction,
// which would tell a client that the broker has forgotten it.
type producers struct {
	mu     sync.Mutex
	newest map[int64]time.Time // by producer id: the time of its last batch
}

func (ps *producers) note(produce *kmsg.ProduceRequest) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for _, t := range produce.Topics {
		for _, p := range t.Partitions {
			var b kmsg.RecordBatch
			if b.ReadFrom(p.Records) == nil && b.ProducerID >= 0 {
				ps.newest[b.ProducerID] = time.UnixMilli(b.MaxTimestamp)
			}
		}
	}
}

// expire goes by the records' own times, as a broker does when it starts.
func (ps *producers) expire() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	maps.DeleteFunc(ps.newest, func(_ int64, newest time.Time) bool { return time.Since(newest) >= producerExpiry })
}

// describe lists every producer for every partition.
func (ps *producers) describe(request *kmsg.DescribeProducersRequest) kmsg.Response {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	var active []kmsg.DescribeProducersResponseTopicPartitionActiveProducer
	for id, newest := range ps.newest {
		active = append(active, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
			ProducerID: id, LastTimestamp: newest.UnixMilli(), CurrentTxnStartOffset: -1,
		})
	}
	response := request.ResponseKind().(*kmsg.DescribeProducersResponse)
	for _, t := range request.Topics {
		topic := kmsg.DescribeProducersResponseTopic{Topic: t.Topic}
		for _, partition := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.DescribeProducersResponseTopicPartition{Partition: partition, ActiveProducers: active})
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}
