package evenkeel_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/klauspost/compress/zstd"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/producer/codec"
	"github.com/evenkeel/evenkeel/keeltest"
)

func TestConsumeGoesOnPastABacklogThatDoesNotFillTheWindow(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		handle, _ := s.holdKey("s")
		m := s.join(evenkeel.ConsumerConfig{WindowRecords: 10, Concurrency: 2}, handle)
		s.write(0, "sssabcdessssss")
		m.awaitHandled(5)
		s.write(0, "abc")
		m.awaitHandled(8)
	})
}

func TestConsumeKeepsNoGoroutineForEachFailedRecord(t *testing.T) {
	const records = 3000
	for name, handle := range map[string]messageHandler{"between attempts": failMessage, "dead-letter topic down": refuseMessage} {
		t.Run(name, func(t *testing.T) {
			tellConsumeStory(t, 1, func(s consumeStory) {
				sick := s.isolateDeadLetters()
				m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead", Backoff: 20 * time.Second, MaxAttempts: 2, BlameRecords: true}, handle)
				m.awaitPartitions(1)
				s.cluster.Kill(sick)
				before := runtime.NumGoroutine()
				s.write(0, strings.Repeat("-", records))
				s.await("every record to fail", func() bool { return len(m.offsets(0)) == records })
				if more := runtime.NumGoroutine() - before; more > records/2 {
					s.Errorf("%d records keep %d goroutines", records, more)
				}
				s.cluster.Heal(sick)
				s.awaitCommit(0, records)
				if got := m.monitor.Stats().DeadLettered; got != records {
					s.Errorf("%d dead letters", got)
				}
			})
		})
	}
}

func TestConsumeLetsGoOfTheFetchOfAFailedRecord(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "x")
		var values []*byte
		s.must(s.join(evenkeel.ConsumerConfig{StopAtEnd: true}, func(_ context.Context, m evenkeel.Message) error {
			if values = append(values, &m.Value[0]); m.Attempt == 1 {
				return errBadMessage
			}
			return nil
		}).wait())
		if values[0] == values[1] {
			s.Error("the record waited for its retry inside its fetch")
		}
	})
}

func (m *groupMember) windowBytes() (bytes int) {
	for _, p := range m.monitor.Stats().Partitions {
		bytes += p.WindowBytes
	}
	return bytes
}

func TestManyStuckPartitionsShareOneMemory(t *testing.T) {
	const partitions, memory, batch = 60, 2 << 20, 300 << 10
	tellConsumeStory(t, partitions, func(s consumeStory) {
		packer := s.newClient(kgo.ProducerBatchCompression(kgo.GzipCompression()))
		for i := range int32(2 * partitions) {
			s.must(packer.ProduceSync(s.Context(), &kgo.Record{Partition: i / 2, Key: []byte("h"), Value: make([]byte, batch)}).FirstErr())
		}
		handle, release := s.holdKey("h")
		m := s.join(evenkeel.ConsumerConfig{MemoryBytes: memory}, handle)
		time.Sleep(30 * time.Second)
		if bytes := m.windowBytes(); bytes < memory || bytes > 2*memory {
			s.Errorf("the windows hold %d bytes", bytes)
		}
		release()
		m.awaitHandled(2 * partitions)
		for partition := range int32(partitions) {
			m.wantCalls(partition, 0, 1)
		}
		if n := m.logged("level=WARN"); n > 0 {
			s.Errorf("%d warnings", n)
		}
	})
}

func TestRecordsThatWaitForARetryAreBounded(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, strings.Repeat("-", 2000))
		began := time.Now()
		m := s.join(evenkeel.ConsumerConfig{MemoryBytes: 1 << 20}, func(context.Context, evenkeel.Message) error {
			if time.Since(began) < 20*time.Second {
				return evenkeel.RetryAfter(errBadMessage, time.Second)
			}
			return nil
		})
		time.Sleep(10 * time.Second)
		synctest.Wait() // retries are due at this very moment
		if n := m.monitor.Stats().Partitions[0].InFlight; n < 500 || n > 600 {
			s.Errorf("%d records wait", n)
		}
		s.awaitCommit(0, 2000)
	})
}

// This runs in real time, since zstd's decoder cannot outlive a fake clock.
func TestADeadLetterTopicTakesWhatItsSourceHeldOnlyWhenPacked(t *testing.T) {
	cluster := keeltest.New(t, keeltest.Config{InMemory: true, Brokers: 1, Topics: map[string]int32{"in": 1, "dead": 1}})
	s := consumeStory{T: t, cluster: cluster}
	letters, random := make([]byte, 2<<20), rand.New(rand.NewPCG(1, 2)) // these have no repeats, so only an entropy coder packs them
	for i := range letters {
		letters[i] = byte(random.IntN(9))
	}
	values := map[kgo.CompressionCodec][]byte{kgo.SnappyCompression(): make([]byte, 2<<20), kgo.GzipCompression(): letters, kgo.ZstdCompression(): letters}
	for source, value := range values {
		s.must(s.newClient(kgo.ProducerBatchCompression(source), kgo.ProducerBatchMaxBytes(4<<20)).ProduceSync(t.Context(), kgo.SliceRecord(value)).FirstErr())
	}
	s.must(s.read(evenkeel.ConsumerConfig{DeadLetterTopic: "dead", StopAtEnd: true}, refuseMessage).wait())
	for _, dead := range s.deadLetters(len(values)) {
		if len(dead.Value) != 2<<20 {
			t.Errorf("a dead letter has %d bytes", len(dead.Value))
		}
	}
}

// On this text, zstd's fastest level, which is the producer's, packs more tightly than the higher ones.
func TestADeadLetterTopicTakesWhatOurOwnProducerFittedIntoItsSource(t *testing.T) {
	var text []byte
	for random := rand.New(rand.NewPCG(3, 4)); len(text) < 2<<20; {
		text = fmt.Appendf(text, `{"id":%d,"status":"%s","region":"eu-west-%d","amount":%d,"note":"leave it at the door"},`,
			len(text)/100, []string{"open", "paid", "sent"}[random.IntN(3)], random.IntN(3), random.IntN(100))
	}
	packed, _ := codec.Zstd(zstd.SpeedFastest).Compress(new(bytes.Buffer), text)
	cluster := keeltest.New(t, keeltest.Config{InMemory: true, Brokers: 1, Topics: map[string]int32{"in": 1}})
	s := consumeStory{T: t, cluster: cluster}
	s.must(cluster.CreateTopic("dead", 1, map[string]string{"max.message.bytes": strconv.Itoa(len(packed) + 2048)}))
	p := startProducer(t, evenkeel.ProducerConfig{
		Brokers: cluster.Addrs(), Connection: evenkeel.Connection{Dial: cluster.Dial}, Compression: evenkeel.CompressionZstd, MaxRecordBytes: 4 << 20,
	})
	_, err := p.SendSync(t.Context(), evenkeel.Record{Topic: "in", Value: text})
	s.must(err)
	s.must(s.read(evenkeel.ConsumerConfig{DeadLetterTopic: "dead", StopAtEnd: true}, refuseMessage).wait())
	if !bytes.Equal(s.deadLetters(1)[0].Value, text) {
		t.Error("the dead letter is not the record")
	}
}

type bulkyError struct{ _ [64]byte }

func (*bulkyError) Error() string { return "the shard is down" }

// A record that waits keeps its error alive, along with its whole window.
func TestALostPartitionKeepsNothingForItsRetries(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "k")
		causes := make(chan weak.Pointer[bulkyError], 2)
		s.join(evenkeel.ConsumerConfig{InstanceID: "a"}, func(context.Context, evenkeel.Message) error {
			cause := new(bulkyError)
			causes <- weak.Make(cause)
			return evenkeel.RetryAfter(cause, time.Hour)
		})
		first := <-causes
		time.Sleep(time.Second)
		s.expel("a")
		second := <-causes
		synctest.Wait()
		if runtime.GC(); first.Value() != nil || second.Value() == nil {
			s.Errorf("the lost assignment holds %p, and the new one %p", first.Value(), second.Value())
		}
	})
}

func TestAHugeBatchThatIsStuckLetsOtherPartitionsUnpackTheirs(t *testing.T) {
	tellConsumeStory(t, 2, func(s consumeStory) {
		client := s.newClient(kgo.ProducerBatchCompression(kgo.GzipCompression()), kgo.ProducerBatchMaxBytes(4<<20))
		s.must(client.ProduceSync(s.Context(), kgo.KeySliceRecord([]byte("x"), make([]byte, 2<<20))).FirstErr())
		handle, _ := s.holdKey("x")
		m := s.join(evenkeel.ConsumerConfig{MemoryBytes: 1 << 20}, handle)
		s.await("the huge record", func() bool { return len(m.offsets(0)) == 1 })
		fetches := 0
		s.cluster.Fake().ControlKey(int16(kmsg.Fetch), func(kmsg.Request) (kmsg.Response, error, bool) {
			if fetches++; fetches == 1000 {
				m.cancel() // refusals follow each other at once, so fake time would stand still
			}
			return nil, nil, false
		})
		var text []byte
		for i := range 2000 {
			text = fmt.Append(text, i*i)
		}
		s.must(client.ProduceSync(s.Context(), &kgo.Record{Partition: 1, Value: text}).FirstErr())
		m.awaitHandled(1)
	})
}
