package keeltest

import (
	"encoding/binary"
	"hash/crc32"
	"math"

	"github.com/twmb/franz-go/pkg/kmsg"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// firstUses says where each producer id was first used. Only kfake's one goroutine touches it.
type firstUses map[uint64]uint32

// separateEpochs gives a producer another id in each further partition, because
// kfake keeps one epoch for an id where Kafka keeps one for each partition. It
// replaces the id's upper half, and leaves a corrupt batch for kfake to refuse.
func (first firstUses) separateEpochs(produce *kmsg.ProduceRequest) {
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
			id, here := order.Uint64(b[atProducerID:]), (topic+uint32(p.Partition))&math.MaxInt32
			if at, used := first[id]; !used || at == here {
				first[id] = here
				continue
			}
			order.PutUint32(b[atProducerID:], here)
			order.PutUint32(b[atCRC:], crc32.Checksum(b[atAttributes:], castagnoli))
		}
	}
}
