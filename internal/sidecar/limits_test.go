package sidecar

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"
	saslplain "github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/evenkeel/evenkeel/keeltest"
	"github.com/evenkeel/evenkeel/route"
)

func claiming(size int, frame []byte) []byte {
	binary.BigEndian.PutUint32(frame, uint32(size))
	return frame
}

func allocated(step func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	step()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestABadRequestEndsItsConnectionAndStoresNothing(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		two := frame(produce(plain.batch(0, -1, "a"), plain.batch(1, -1, "b")))
		empty := frame(produce())
		manyTags := kbin.AppendUvarint(bytes.Clone(empty[:len(empty)-1]), 1<<32-1)
		for _, bad := range [][]byte{
			[]byte("GET / HTTP/1.1\r\n\r\n"),
			claiming(largestRequest+1, bytes.Clone(two)),
			claiming(-1, bytes.Clone(two)),
			claiming(len(two)-20, bytes.Clone(two)),
			claiming(len(manyTags)-4, manyTags),
			frame(produce(make([]addressed, mostEntries+1)...)),
			frame(&kmsg.MetadataRequest{Version: 4, Topics: []kmsg.MetadataRequestTopic{{Topic: new(strings.Repeat("t", 250))}}}),
		} {
			w := s.connect()
			w.send(produce(plain.batch(2, -1, "before")))
			w.outbox <- bad
			s.within(2*hangUpGrace, func() {
				w.expect(ok)
				w.wantHungUp()
			})
		}
		s.wantStored("", "", strings.TrimSpace(strings.Repeat("before ", 7)))
	})
}

func TestAHugelyCompressedBatchIsRefusedUnderAMemoryCap(t *testing.T) {
	var member bytes.Buffer
	packer := gzip.NewWriter(&member)
	_, _ = packer.Write(make([]byte, 1<<20))
	packer.Close()
	batch := plain.batch(0, -1, "a")
	batch.Records[22] = 1 // gzip
	batch.Records = seal(append(batch.Records[:recordsAt], bytes.Repeat(member.Bytes(), 900)...))
	play(t, spreading(Config{}, route.SpreadAll), func(s *scene) {
		if took := allocated(func() { s.connect().write(produce(batch), kerr.MessageTooLarge) }); took > 200<<20 {
			s.Errorf("a batch that unpacks to 900 MiB took %d MiB", took>>20)
		}
	})
}

func TestStuckClientsDoNotPinMemory(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		s.must(errors.Join(s.server.memory.pooled.take(s.Context(), 63<<20), s.server.memory.replies.take(s.Context(), 32<<20-32<<10)))
		defer s.server.memory.pooled.give(63 << 20)
		defer s.server.memory.replies.give(32<<20 - 32<<10)
		large := produce(plain.batch(0, -1, strings.Repeat("x", 900_000)))
		halfSent, notReading := s.connect(), s.connect()
		halfSent.outbox <- frame(large)[:500_000]
		time.Sleep(5 * time.Second)
		if s.log.String() != "" {
			s.Error("a slow client was cut off while nobody waited for it")
		}
		s.within(1500*time.Millisecond, func() { s.connect().write(large, ok) })
		halfSent.wantHungUp()

		w := s.connect()
		for range 100 {
			notReading.send(produce(plain.batch(1, -1, "unread")))
		}
		time.Sleep(time.Millisecond)
		s.within(1500*time.Millisecond, func() { w.write(produce(plain.batch(2, -1, "a")), ok) })
		notReading.wantHungUp()
	})
}

func TestSignIn(t *testing.T) {
	play(t, Config{Users: map[string]string{"a,b=c": "pässword"}}, func(s *scene) {
		right := scram.Auth{User: "a,b=c", Pass: "pässword"}
		for i, mechanism := range []sasl.Mechanism{
			right.AsSha256Mechanism(), right.AsSha512Mechanism(),
			scram.Auth{User: right.User, Pass: "wrong"}.AsSha256Mechanism(),
			scram.Auth{User: "nobody", Pass: right.Pass}.AsSha256Mechanism(),
			saslplain.Auth{User: right.User, Pass: right.Pass}.AsMechanism(),
		} {
			client := s.stock(kgo.SASL(mechanism), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.RecordDeliveryTimeout(time.Second))
			if err := client.ProduceSync(s.Context(), kgo.StringRecord("in")).FirstErr(); (err == nil) != (i < 2) {
				s.Errorf("client %d got %v", i, err)
			}
		}
		choose := &kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "SCRAM-SHA-256"}
		first := &kmsg.SASLAuthenticateRequest{SASLAuthBytes: []byte("n,,n=a=2Cb=3Dc,r=nonce")}
		for _, steps := range [][]kmsg.Request{{}, {choose}, {choose, first}} {
			w := s.connect()
			for _, step := range steps {
				w.ask(step)
			}
			w.send(produce(plain.batch(0, -1, "early")))
			w.wantHungUp()
		}
		w := s.connect()
		w.outbox <- claiming(5000, frame(choose))
		s.within(time.Millisecond, w.wantHungUp)
		s.within(signInPatience+time.Second, s.connect().wantHungUp)
		s.wantStored("in in", "", "")
	})
}

// FuzzRequest gives a connection any bytes as a request. It must not panic, and must give back all memory.
func FuzzRequest(f *testing.F) {
	for _, a := range apis {
		for _, version := range []int16{a.oldest, a.newest} {
			request := a.key.Request()
			switch r := request.(type) {
			case *kmsg.ProduceRequest:
				*r = *produce(numbered.batch(0, 0, "a", "b"), plain.batch(1, -1, "c"))
			case *kmsg.MetadataRequest:
				r.Topics = []kmsg.MetadataRequestTopic{{Topic: new(topic)}}
			case *kmsg.SASLAuthenticateRequest:
				r.SASLAuthBytes = []byte("n,,n=user,r=nonce")
			}
			request.SetVersion(version)
			f.Add(frame(request)[4:], a.key == kmsg.SASLHandshake || a.key == kmsg.SASLAuthenticate)
		}
	}
	cluster := keeltest.New(f, keeltest.Config{Brokers: 1, Topics: map[string]int32{topic: 3}})
	config := spreading(Config{Topics: []string{topic}, Users: map[string]string{"user": "password"}}, route.SpreadAll)
	config.Producer.Brokers, config.Producer.Logger = cluster.Addrs(), slog.New(slog.DiscardHandler)
	server, err := Open(f.Context(), config)
	if err != nil {
		f.Fatal(err)
	}
	f.Cleanup(server.Close)
	f.Cleanup(server.startWatching(context.Background()))
	f.Fuzz(func(t *testing.T, request []byte, signingIn bool) {
		socket, _ := net.Pipe()
		c := newConn(t.Context(), server, socket)
		if c.signedIn.Store(!signingIn); signingIn {
			c.conversation = server.accounts["SCRAM-SHA-256"].NewConversation()
		}
		if r, _ := c.handle(request[:min(len(request), ownBuffer)]); r != nil {
			c.replies <- r
		}
		c.cut()
		close(c.replies)
		c.writeReplies()
		if held := server.memory.used(); held != 0 {
			t.Fatalf("%d bytes are still held", held)
		}
	})
}

// FuzzProduceDecoding compares our decoder with kmsg's encoder.
func FuzzProduceDecoding(f *testing.F) {
	f.Add(uint8(9), "orders", []byte("records"), int32(1), []byte("tag"))
	f.Add(uint8(3), "", []byte(nil), int32(-1), []byte(nil))
	f.Fuzz(func(t *testing.T, version uint8, name string, records []byte, partition int32, tag []byte) {
		request := produce(addressed{Partition: partition, Records: records}, addressed{Partition: partition, Records: records})
		request.Version, request.Topics[0].Topic = int16(version%10), name[:min(len(name), longestTopicName)]
		request.Topics[0].Partitions[0].UnknownTags.Set(5, tag)
		body := decoder{Reader: kbin.Reader{Src: request.AppendTo(nil)}, flexible: request.IsFlexible()}
		head, err := body.produce(request.Version, func(gotName []byte, gotPartition int32, gotRecords []byte) {
			if string(gotName) != request.Topics[0].Topic || gotPartition != partition || !bytes.Equal(gotRecords, records) {
				t.Errorf("got %q, %d and %q", gotName, gotPartition, gotRecords)
			}
		})
		if want := (produceHead{acks: -1, timeout: 30 * time.Second, batches: 2}); err != nil || head != want {
			t.Errorf("got %+v and %v", head, err)
		}
	})
}
