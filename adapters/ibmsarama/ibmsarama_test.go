package ibmsarama_test

import (
	"fmt"
	"testing"

	"github.com/IBM/sarama"

	"github.com/evenkeel/evenkeel/adapters"
	"github.com/evenkeel/evenkeel/adapters/ibmsarama"
	"github.com/evenkeel/evenkeel/adapters/internal/clienttest"
	"github.com/evenkeel/evenkeel/route"
)

func ExamplePartitioner() {
	config := sarama.NewConfig()
	config.Producer.Partitioner = ibmsarama.Partitioner(route.FNV1a, adapters.Spread{Topic: "http", Hot: true})
}

func TestSpreading(t *testing.T) {
	connect := func(t *testing.T, brokers []string, spreads ...adapters.Spread) clienttest.Send {
		config := sarama.NewConfig()
		config.Producer.Return.Successes = true
		config.Producer.Partitioner = ibmsarama.Partitioner(route.FNV1a, spreads...)
		producer, err := sarama.NewSyncProducer(brokers, config)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { producer.Close() })
		return func(topic string, keys [][]byte) error {
			var messages []*sarama.ProducerMessage
			for _, key := range keys {
				m := &sarama.ProducerMessage{Topic: topic, Value: sarama.StringEncoder("v")}
				if key != nil {
					m.Key = sarama.ByteEncoder(key)
				}
				messages = append(messages, m)
			}
			return producer.SendMessages(messages)
		}
	}
	clienttest.Client{Connect: connect, Hash: route.FNV1a, Marks: true}.Check(t)
}

func placer(t *testing.T, construct sarama.PartitionerConstructor) func([]byte, int) int {
	partitioner := construct("t")
	return func(key []byte, n int) int {
		p, err := partitioner.Partition(&sarama.ProducerMessage{Key: sarama.ByteEncoder(key)}, int32(n))
		if err != nil {
			t.Fatal(err)
		}
		return int(p)
	}
}

func TestPlacementMatchesSarama(t *testing.T) {
	for hash, theirs := range map[route.Hash]sarama.PartitionerConstructor{
		route.FNV1a:   sarama.NewConfig().Producer.Partitioner,
		route.Murmur2: sarama.NewMurmur2Partitioner,
		route.CRC32:   sarama.NewConsistentCRCHashPartitioner,
	} {
		t.Run(hash.String(), func(t *testing.T) {
			clienttest.SamePlacement(t, placer(t, ibmsarama.Partitioner(hash)), placer(t, theirs), nil, []byte{})
		})
	}
}

func TestOnlyKeylessMessagesAreOfferedJustTheWritablePartitions(t *testing.T) {
	p := ibmsarama.Partitioner(route.FNV1a)("t").(sarama.DynamicConsistencyPartitioner)
	if p.MessageRequiresConsistency(&sarama.ProducerMessage{}) || !p.MessageRequiresConsistency(&sarama.ProducerMessage{Key: sarama.StringEncoder("")}) {
		t.Error("consistency must be required exactly when there is a key")
	}
}

func TestMessageSentAgainHasOneHeaderOrNone(t *testing.T) {
	released := true
	p := ibmsarama.Partitioner(route.FNV1a, adapters.Spread{Topic: "t", Released: func([]byte) bool { return released }})("t")
	shared := []sarama.RecordHeader{{Key: []byte("trace"), Value: []byte("1")}, {Key: []byte("spare")}}
	m := &sarama.ProducerMessage{Key: sarama.StringEncoder("k"), Headers: shared[:1]}
	const marked = "[{trace 1} {evenkeel-moved released} {evenkeel-moved-for 9bb9aa2f}]"
	for i, want := range []string{marked, marked, "[{trace 1}]"} {
		released = i < 2
		if _, err := p.Partition(m, 12); err != nil || fmt.Sprintf("%s", m.Headers) != want {
			t.Errorf("send %d: headers %s (%v), want %s", i, m.Headers, err, want)
		}
	}
	if string(shared[1].Key) != "spare" {
		t.Errorf("the caller's headers became %s", shared)
	}
}
