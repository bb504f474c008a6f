package keeltest

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// separateEpochs gives a producer another id in each partition, because kfake
// keeps one epoch for an id where Kafka keeps one for each partition. It
// replaces the id's upper half, and leaves a corrupt batch for kfake to refuse.
func separateEpochs(produce *kmsg.ProduceRequest) {
	const atCRC, atAttributes, atProducerID, headerSize = 17, 21, 43, 61
	order := binary.BigEndian
	for _, t := range produce.Topics {
		topic := crc32.Update(crc32.Checksum([]byte(t.Topic), castagnoli), castagnoli, t.TopicID[:])
		for _, p := range t.Partitions {
			b := p.Records
			if produce.TransactionID != nil || len(b) < headerSize || int64(order.Uint64(b[atProducerID:])) < 0 ||
				order.Uint32(b[atCRC:]) != crc32.Checksum(b[atAttributes:], castagnoli) {
				continue
			}
			order.PutUint32(b[atProducerID:], (topic+uint32(p.Partition))&math.MaxInt32)
			order.PutUint32(b[atCRC:], crc32.Checksum(b[atAttributes:], castagnoli))
		}
	}
}
