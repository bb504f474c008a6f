package sidecar

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/evenkeel/evenkeel/route"
)

func spreading(config Config, spread route.Spread) Config {
	config.Producer.TopicRouting = map[string]route.Config{topic: {Spread: spread, Released: func([]byte) bool { return false }}}
	return config
}

func TestRecordsArriveUnchangedWhereTheirClientSaid(t *testing.T) {
	// zstd is tried on real Kafka, since its finalizer cannot run in fake time.
	codecs := []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.NoCompression()}
	for name, config := range map[string]Config{"whole": {}, "routed": spreading(Config{}, route.SpreadReleased)} {
		t.Run(name, func(t *testing.T) {
			play(t, config, func(s *scene) {
				sent := map[string]*kgo.Record{}
				for i, codec := range codecs {
					versions := []*kversion.Versions{kversion.V0_11_0(), kversion.V1_0_0(), kversion.V2_1_0(), kversion.V2_8_0(), kversion.Stable()}[i]
					client := s.stock(kgo.ProducerBatchCompression(codec), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MaxVersions(versions))
					var records []*kgo.Record
					for n := range 60 {
						records = append(records, &kgo.Record{
							Partition: int32(n % 3), Key: [][]byte{{}, []byte("k")}[n%2], Timestamp: time.UnixMilli(int64(1e12 - n)),
							Value:   [][]byte{nil, {}, []byte(strings.Repeat("v", 500)), {0, 255}}[n%4],
							Headers: []kgo.RecordHeader{{Key: "null"}, {Key: "", Value: []byte{}}},
						})
					}
					s.must(client.ProduceSync(s.Context(), records...).FirstErr())
					for _, r := range records {
						sent[fmt.Sprint(r.Partition, r.Offset)] = r
					}
				}
				s.read(topic, func(got *kgo.Record) {
					place := fmt.Sprint(got.Partition, got.Offset)
					want := sent[place]
					if delete(sent, place); want == nil || !got.Timestamp.Equal(want.Timestamp) ||
						!reflect.DeepEqual([]any{got.Key, got.Value, got.Headers}, []any{want.Key, want.Value, want.Headers}) {
						s.Fatalf("%s holds %+v, want %+v", place, got, want)
					}
				})
				if len(sent) > 0 {
					s.Errorf("%d records are not where their client was told", len(sent))
				}
			})
		})
	}
}

func TestSpreadRecordsGetNoOffsetThatLooksReal(t *testing.T) {
	play(t, spreading(Config{}, route.SpreadAll), func(s *scene) {
		values := strings.Fields(strings.Repeat("hot ", 3000))
		if base := s.connect().write(produce(numbered.batch(0, 0, values...)), ok)[0]; base+math.MaxInt32 >= 0 {
			s.Errorf("the base offset is %d", base)
		}
		loads := make([]int64, 3)
		s.read(topic, func(r *kgo.Record) { loads[r.Partition]++ })
		if route.Imbalance(loads) > 1.1 || loads[0]+loads[1]+loads[2] != 3000 {
			s.Errorf("the loads are %v", loads)
		}
	})
}

func TestSequences(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		w, later := s.connect(), sender{id: numbered.id, epoch: 1}
		w.write(produce(numbered.batch(0, math.MaxInt32-1, "a", "b", "c")), ok) // a client older than the sidecar
		w.write(produce(numbered.batch(0, 2, "gap")), kerr.OutOfOrderSequenceNumber)
		first := w.write(produce(numbered.batch(0, 1, "d")), ok)
		if again := s.connect().write(produce(numbered.batch(0, 1, "d")), ok); first[0] != 3 || again[0] != 3 {
			s.Errorf("the offsets are %v and %v, want 3", first, again)
		}
		w.write(produce(numbered.batch(0, 1, "e")), ok) // kafkajs gives a number to other records
		w.write(produce(later.batch(0, 1, "not from zero")), kerr.OutOfOrderSequenceNumber)
		w.write(produce(later.batch(0, 0, "e")), ok)
		w.write(produce(numbered.batch(0, 2, "stale")), kerr.InvalidProducerEpoch)

		// The first batch that is seen is refused, and the one behind it must not pass it.
		w.send(produce(numbered.batch(1, 7, strings.Repeat("x", 2<<20))), produce(numbered.batch(1, 8, "behind")))
		w.expect(kerr.MessageTooLarge)
		w.expect(kerr.OutOfOrderSequenceNumber)
		s.wantStored("a b c d e e", "", "")
	})
}

func TestProducerIDsDifferAcrossRestarts(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		seen := map[int64]bool{}
		for range 3 {
			id := s.connect().ask(&kmsg.InitProducerIDRequest{Version: 4}).(*kmsg.InitProducerIDResponse).ProducerID
			if id < 0 || seen[id] {
				s.Errorf("got the id %d after %v", id, seen)
			}
			seen[id] = true
			s.stop()
			s.start()
		}
	})
}

func TestOnlyStreamsThatHaveLongBeenIdleAreForgotten(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		s.server.streams.limit = 2
		w := s.connect()
		w.write(produce(sender{id: 1}.batch(0, 0, "a"), sender{id: 1}.batch(1, 0, "b")), ok, ok)
		w.write(produce(sender{id: 2}.batch(2, 0, "c")), errNoRoom)
		time.Sleep(leastMemory)
		w.write(produce(sender{id: 1}.batch(0, 0, "a")), ok)
		w.write(produce(sender{id: 2}.batch(2, 0, "c")), ok)
		w.write(produce(sender{id: 1}.batch(0, 0, "a")), ok)
		s.wantStored("a", "b", "c")
	})
}

func TestAcksZeroGetsNoReplyAndAcksOneWaitsForKafka(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		w := s.connect()
		for _, value := range []string{"a", strings.Repeat("x", 2<<20), "b"} {
			silent := produce(plain.batch(0, -1, value))
			silent.Acks = 0
			w.outbox <- frame(silent)
		}
		leader := produce(plain.batch(0, -1, "c"))
		leader.Acks = 1
		if offset := w.write(leader, ok)[0]; offset != 2 {
			s.Errorf("the offset is %d, want 2", offset)
		}
		s.wantStored("a b c", "", "")
		s.wantLogged("dropped a batch")
	})
}

func TestBatchesThatNoRetryCanMend(t *testing.T) {
	play(t, Config{Topics: []string{topic, "missing"}}, func(s *scene) {
		s.must(s.CreateTopic("secret", 1, nil))
		w := s.connect()
		for _, c := range []struct {
			want  *kerr.Error
			spoil func(r *kmsg.ProduceRequest, p *addressed)
		}{
			{kerr.TopicAuthorizationFailed, func(r *kmsg.ProduceRequest, _ *addressed) { r.Topics[0].Topic = "secret" }},
			{kerr.UnknownTopicOrPartition, func(_ *kmsg.ProduceRequest, p *addressed) { p.Partition = 3 }},
			{kerr.UnknownTopicOrPartition, func(_ *kmsg.ProduceRequest, p *addressed) { p.Partition = -1 }},
			{kerr.InvalidRequiredAcks, func(r *kmsg.ProduceRequest, _ *addressed) { r.Acks = 2 }},
			{kerr.TransactionalIDAuthorizationFailed, func(r *kmsg.ProduceRequest, _ *addressed) { r.TransactionID = new("t") }},
			{kerr.UnsupportedForMessageFormat, func(r *kmsg.ProduceRequest, p *addressed) {
				r.Version, p.Records = 2, (&kmsg.MessageV1{Magic: 1, Value: []byte("old")}).AppendTo(nil)
			}},
			{kerr.InvalidRecord, func(_ *kmsg.ProduceRequest, p *addressed) { p.Records = nil }},
			{kerr.InvalidRecord, func(_ *kmsg.ProduceRequest, p *addressed) { p.Records[len(p.Records)-2]++ }},
			{kerr.InvalidRecord, func(_ *kmsg.ProduceRequest, p *addressed) { p.Records = append(p.Records, p.Records...) }},
			{kerr.InvalidRecord, func(_ *kmsg.ProduceRequest, p *addressed) { *p = numbered.batch(0, -1, "a") }},
		} {
			request := produce(plain.batch(0, -1, "a"))
			c.spoil(request, &request.Topics[0].Partitions[0])
			w.write(request, c.want)
		}
		s.wantStored("", "", "")
	})
}

func TestConsumersTransactionsAndAdminsAreTurnedAway(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		for want, options := range map[error][]kgo.Opt{
			kerr.GroupAuthorizationFailed: {kgo.ConsumeTopics(topic), kgo.ConsumerGroup("g")},
			kerr.TopicAuthorizationFailed: {kgo.ConsumeTopics(topic)},
		} {
			if err := s.stock(options...).PollFetches(s.Context()).Err(); !strings.Contains(fmt.Sprint(err), want.Error()) {
				s.Errorf("a consumer got %v, want %v", err, want)
			}
		}
		if err := s.stock(kgo.TransactionalID("t")).BeginTransaction(); !strings.Contains(fmt.Sprint(err), "TRANSACTIONAL_ID_AUTHORIZATION_FAILED") {
			s.Errorf("a transaction got %v", err)
		}
		w := s.connect()
		fetch := &kmsg.FetchRequest{Version: 10, Topics: []kmsg.FetchRequestTopic{{Topic: topic, Partitions: make([]kmsg.FetchRequestTopicPartition, 1)}}}
		if code := w.ask(fetch).(*kmsg.FetchResponse).Topics[0].Partitions[0].ErrorCode; code != kerr.TopicAuthorizationFailed.Code {
			s.Errorf("a fetch got code %d", code)
		}
		w.send(&kmsg.DeleteTopicsRequest{TopicNames: []string{topic}})
		w.wantHungUp()
		s.wantStored("", "", "")
		s.wantLogged("the real brokers")
	})
}
