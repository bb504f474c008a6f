package audit

import (
	"context"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/sleep"
)

type partitionKey struct {
	topic string
	id    int32
}

// measureRates watches the logs that a broker leads grow. Stored bytes are
// compressed batches, which is also what a Java producer's buffer holds. It
// writes only to that broker's partitions, so all brokers can run it at once.
func (s *Snapshot) measureRates(ctx context.Context, from asker, broker int32, sample time.Duration) error {
	request := kmsg.NewPtrDescribeLogDirsRequest()
	led := make(map[partitionKey]*Partition)
	for i := range s.Topics {
		topic := kmsg.DescribeLogDirsRequestTopic{Topic: s.Topics[i].Name}
		for j := range s.Topics[i].Partitions {
			if p := &s.Topics[i].Partitions[j]; p.Leader == broker {
				led[partitionKey{topic.Topic, p.ID}] = p
				topic.Partitions = append(topic.Partitions, p.ID)
			}
		}
		if len(topic.Partitions) > 0 {
			request.Topics = append(request.Topics, topic)
		}
	}
	if len(led) == 0 {
		return nil
	}
	before, err := logSizes(ctx, from, request)
	if err != nil {
		return err
	}
	start := time.Now()
	if !sleep.Within(ctx, sample) {
		return ctx.Err()
	}
	after, err := logSizes(ctx, from, request)
	elapsed := time.Since(start).Seconds()
	for key, p := range led {
		if size, ok := before[key]; ok {
			p.BytesPerSecond = float64(max(0, after[key]-size)) / elapsed // retention can shrink a log
		}
	}
	return err
}

func logSizes(ctx context.Context, from asker, request *kmsg.DescribeLogDirsRequest) (map[partitionKey]int64, error) {
	response, err := request.RequestWith(ctx, from)
	if err != nil {
		return nil, err
	}
	sizes := make(map[partitionKey]int64)
	for _, dir := range response.Dirs {
		for _, topic := range dir.Topics {
			for _, p := range topic.Partitions {
				if !p.IsFuture {
					sizes[partitionKey{topic.Topic, p.Partition}] = p.Size
				}
			}
		}
	}
	return sizes, kerr.ErrorForCode(response.ErrorCode)
}
