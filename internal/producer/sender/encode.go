package sender

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cluster"
)

// lastVersion is the newest layout that appendRequest knows.
const lastVersion = 13

// wireRequest encodes an exchange when franz-go asks: before that, nothing has
// been sent, and after it, the request has its place on the connection.
type wireRequest struct {
	kmsg.ProduceRequest // without its topics
	exchange            *Exchange
	pipe                *cluster.Pipe
	topics              []topicParts
	encodedAt           time.Time
}

// topicParts are the parts of one topic, of which there is at least one.
type topicParts []*Part

func (r *wireRequest) MaxVersion() int16 {
	for _, parts := range r.topics {
		if parts[0].TopicID == [16]byte{} {
			return cluster.LastVersionByName
		}
	}
	return min(lastVersion, r.ProduceRequest.MaxVersion())
}

func (r *wireRequest) AppendTo(dst []byte) []byte {
	e := r.exchange
	e.mu.Lock()
	defer e.mu.Unlock()
	defer e.release()
	r.encodedAt = time.Now()
	if e.abandoned {
		return r.ProduceRequest.AppendTo(dst) // empty, since the buffers may hold other records by now
	}
	dst, splices := r.appendRequest(dst, r.pipe.SmallestSplice())
	if e.sent = true; len(splices) > 0 {
		e.frame = r.pipe.Splice(dst, splices)
	}
	return dst
}

// appendRequest writes what kmsg would, but for the large batches. It stamps
// them only now, so that the checksum leaves them in the cache for the write.
func (r *wireRequest) appendRequest(dst []byte, smallestSplice int) (_ []byte, splices []cluster.Splice) {
	appendString, appendNullable, appendLength, noTags := kbin.AppendString, kbin.AppendNullableString, kbin.AppendArrayLen, ""
	if r.IsFlexible() {
		appendString, appendNullable, appendLength, noTags = kbin.AppendCompactString, kbin.AppendCompactNullableString, kbin.AppendCompactArrayLen, "\x00"
	}
	dst = appendNullable(dst, r.TransactionID)
	dst = kbin.AppendInt32(kbin.AppendInt16(dst, r.Acks), r.TimeoutMillis)
	dst = appendLength(dst, len(r.topics))
	for _, parts := range r.topics {
		if r.Version > cluster.LastVersionByName {
			dst = kbin.AppendUuid(dst, parts[0].TopicID)
		} else {
			dst = appendString(dst, parts[0].Topic)
		}
		dst = appendLength(dst, len(parts))
		for _, part := range parts {
			dst = appendLength(kbin.AppendInt32(dst, part.Partition), part.Batch.Stamp(part.Stamp))
			for piece := range part.Batch.Wire {
				if len(piece) < smallestSplice {
					dst = append(dst, piece...)
				} else {
					splices = append(splices, cluster.Splice{At: len(dst), Bytes: piece})
				}
			}
			dst = append(dst, noTags...)
		}
		dst = append(dst, noTags...)
	}
	return append(dst, noTags...), splices
}

// copied returns the request in franz-go's own type, which alone can go
// without a reply. We are not told when that is encoded, so it counts as sent.
func (r *wireRequest) copied() *kmsg.ProduceRequest {
	e, request := r.exchange, r.ProduceRequest
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.abandoned {
		return &request
	}
	e.sent = true
	for _, parts := range r.topics {
		topic := kmsg.ProduceRequestTopic{Topic: parts[0].Topic, TopicID: parts[0].TopicID}
		for _, part := range parts {
			records := slices.Clone(part.Batch.Stamped(part.Stamp))
			topic.Partitions = append(topic.Partitions, kmsg.ProduceRequestTopicPartition{Partition: part.Partition, Records: records})
		}
		request.Topics = append(request.Topics, topic)
	}
	return &request
}
