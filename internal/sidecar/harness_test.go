package sidecar

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/keeltest"
)

const (
	topic   = "orders" // of three partitions, each led by the broker of its number
	address = "localhost:9093"
)

// scene is a cluster and a sidecar on in-memory networks, in fake time.
type scene struct {
	*testing.T
	*keeltest.Cluster
	config  Config
	server  *Server
	network *kfake.VirtualNetwork
	stop    func() // returns once the server has
	log     syncBuffer
}

type syncBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *syncBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *syncBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

func play(t *testing.T, config Config, story func(s *scene), options ...kfake.Opt) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &scene{T: t, config: config, network: new(kfake.VirtualNetwork)}
		s.Cluster = keeltest.New(t, keeltest.Config{InMemory: true, Topics: map[string]int32{topic: 3}, Options: options})
		s.config.Advertise, s.config.Producer.Brokers, s.config.Producer.Connection.Dial = address, s.Addrs(), s.Dial
		s.config.Producer.Logger = slog.New(slog.NewTextHandler(&s.log, nil))
		s.start()
		t.Cleanup(func() {
			s.stop()
			if held := s.server.memory.used(); held != 0 {
				t.Errorf("%d bytes were never given back", held)
			}
			if t.Failed() {
				t.Log(s.log.String())
			}
		})
		story(s)
	})
}

func spooling(t *testing.T, bytes int64) (config Config) {
	config.Producer.SpoolDir, config.Producer.SpoolBytes = t.TempDir(), bytes
	return config
}

func (s *scene) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *scene) start() {
	s.Helper()
	listener, err := s.network.Listen("tcp", address)
	s.must(err)
	server, err := Open(s.Context(), s.config)
	s.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, listener) }()
	s.server, s.stop = server, sync.OnceFunc(func() {
		cancel()
		if err := <-served; err != nil {
			s.Error(err)
		}
	})
}

// stock returns franz-go, as an application would use it.
func (s *scene) stock(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.SeedBrokers(address), kgo.Dialer(s.network.DialContext), kgo.DefaultProduceTopic(topic)}, options...)...)
	s.must(err)
	s.Cleanup(client.Close)
	return client
}

func (s *scene) read(topic string, visit func(*kgo.Record)) {
	s.Helper()
	s.must(logcheck.Read(s.Context(), []kgo.Opt{kgo.SeedBrokers(s.Addrs()...), kgo.Dialer(s.Dial)}, topic, visit))
}

// wantStored takes each partition's values, joined by spaces.
func (s *scene) wantStored(want ...string) {
	s.Helper()
	got := make([]string, 3)
	s.read(topic, func(r *kgo.Record) { got[r.Partition] = strings.TrimSpace(got[r.Partition] + " " + string(r.Value)) })
	if fmt.Sprintf("%q", got) != fmt.Sprintf("%q", want) {
		s.Errorf("the topic holds %.200q, want %q", got, want)
	}
}

func (s *scene) wantLogged(text string) {
	s.Helper()
	if !strings.Contains(s.log.String(), text) {
		s.Errorf("the log lacks %q", text)
	}
}

// wire is a client that sends exactly what a story says.
type wire struct {
	*scene
	net.Conn
	outbox chan []byte
	asked  []kmsg.Request
}

// connectNameless connects as kafkajs does.
func (s *scene) connectNameless() *wire {
	conn, err := s.network.DialContext(s.Context(), "tcp", address)
	s.must(err)
	w := &wire{scene: s, Conn: conn, outbox: make(chan []byte, 1000)}
	go func() { // the network has no buffers, so a write waits for the reader
		for frame := range w.outbox {
			_, _ = conn.Write(frame)
		}
	}()
	s.Cleanup(func() {
		conn.Close()
		close(w.outbox)
	})
	return w
}

func (s *scene) connect() *wire {
	w := s.connectNameless()
	w.ask(&kmsg.ApiVersionsRequest{Version: 3, ClientSoftwareName: "test"})
	return w
}

func frame(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, request, 7)
}

func (w *wire) send(requests ...kmsg.Request) {
	for _, request := range requests {
		w.outbox <- frame(request)
		w.asked = append(w.asked, request)
	}
}

func (w *wire) receive() kmsg.Response {
	w.Helper()
	var size int32
	w.must(binary.Read(w.Conn, binary.BigEndian, &size))
	body := make([]byte, size)
	_, err := io.ReadFull(w.Conn, body)
	w.must(err)
	response := w.asked[0].ResponseKind()
	if w.asked, body = w.asked[1:], body[4:]; response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	w.must(response.ReadFrom(body))
	return response
}

func (w *wire) ask(request kmsg.Request) kmsg.Response {
	w.Helper()
	w.send(request)
	return w.receive()
}

// expect takes the next reply's errors, and returns its offsets.
func (w *wire) expect(want ...*kerr.Error) (offsets []int64) {
	w.Helper()
	for i, p := range w.receive().(*kmsg.ProduceResponse).Topics[0].Partitions {
		if got := kerr.TypedErrorForCode(p.ErrorCode); got != want[i] {
			w.Fatalf("partition %d got %v (%s), want %v", p.Partition, got, *cmp.Or(p.ErrorMessage, new("")), want[i])
		}
		offsets = append(offsets, p.BaseOffset)
	}
	return offsets
}

func (w *wire) write(request kmsg.Request, want ...*kerr.Error) (offsets []int64) {
	w.Helper()
	w.send(request)
	return w.expect(want...)
}

func (w *wire) wantHungUp() {
	w.Helper()
	if n, err := w.Read(make([]byte, 1)); err == nil {
		w.Errorf("read %d bytes, want the connection closed", n)
	}
}

// sender is a producer id and an epoch.
type sender struct {
	id    int64
	epoch int16
}

var (
	numbered = sender{id: 42}
	plain    = sender{id: -1, epoch: -1}
	ok       *kerr.Error
)

type addressed = kmsg.ProduceRequestTopicPartition

// batch gives each record its value as its key.
func (s sender) batch(partition, sequence int32, values ...string) addressed {
	b := kmsg.RecordBatch{
		Magic: 2, ProducerID: s.id, ProducerEpoch: s.epoch, FirstSequence: sequence, PartitionLeaderEpoch: -1,
		NumRecords: int32(len(values)), LastOffsetDelta: int32(len(values) - 1), FirstTimestamp: 946684800000, MaxTimestamp: 946684800000,
	}
	for i, value := range values {
		r := kmsg.Record{OffsetDelta: int32(i), Key: []byte(value[:min(len(value), 20)]), Value: []byte(value)}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	return addressed{Partition: partition, Records: seal(b.AppendTo(nil))}
}

// seal sets a batch's length and checksum.
func seal(batch []byte) []byte {
	batch = bytes.Clone(batch)
	binary.BigEndian.PutUint32(batch[8:], uint32(len(batch)-12))
	binary.BigEndian.PutUint32(batch[17:], crc32.Checksum(batch[21:], castagnoli))
	return batch
}

func produce(batches ...addressed) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 9, Acks: -1, TimeoutMillis: 30_000, Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: batches}}}
}

// warmUp stores "-" on each partition, so that the producer knows how quick the brokers are.
func (w *wire) warmUp() {
	w.Helper()
	w.write(produce(plain.batch(0, -1, "-"), plain.batch(1, -1, "-"), plain.batch(2, -1, "-")), ok, ok, ok)
}
