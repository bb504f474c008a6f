package evenkeel_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/keeltest"
)

// consumeStory is a cluster in fake time with the topics "in" and "dead".
type consumeStory struct {
	*testing.T
	cluster *keeltest.Cluster
	client  *kgo.Client
	admin   *kadm.Client

	inBatches bool // members use ConsumeBatches
}

func tellConsumeStory(t *testing.T, partitions int32, story func(consumeStory), options ...kfake.Opt) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := consumeStory{T: t}
		s.cluster = keeltest.New(t, keeltest.Config{InMemory: true, Topics: map[string]int32{"in": partitions, "dead": 1}, Options: options})
		s.client = s.newClient()
		s.admin = kadm.NewClient(s.client)
		story(s)
	})
}

func (s consumeStory) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s consumeStory) newClient(opts ...kgo.Opt) *kgo.Client {
	client, err := s.cluster.Client(append(opts, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.DefaultProduceTopic("in"), kgo.MetadataMinAge(100*time.Millisecond))...)
	s.must(err)
	s.Cleanup(client.Close)
	return client
}

// keyedRecords makes a record for each letter, which is its key; '-' means none.
func keyedRecords(partition int32, keys string) []*kgo.Record {
	records := make([]*kgo.Record, len(keys))
	for i := range keys {
		records[i] = &kgo.Record{Partition: partition, Value: []byte("v")}
		if keys[i] != '-' {
			records[i].Key = []byte{keys[i]}
		}
	}
	return records
}

func (s consumeStory) write(partition int32, keys string) {
	s.Helper()
	s.produce(keyedRecords(partition, keys)...)
}

func (s consumeStory) produce(records ...*kgo.Record) {
	s.Helper()
	s.must(s.client.ProduceSync(s.Context(), records...).FirstErr())
}

// transact leaves a gap for its marker, and for its records unless it commits.
func (s consumeStory) transact(partition int32, keys string, end kgo.TransactionEndTry) {
	client := s.newClient(kgo.TransactionalID("tx"))
	s.must(client.BeginTransaction())
	s.must(client.ProduceSync(s.Context(), keyedRecords(partition, keys)...).FirstErr())
	s.must(client.EndTransaction(s.Context(), end))
}

// committed is -1 if there is no commit.
func (s consumeStory) committed(partition int32) int64 {
	offsets, _ := s.admin.FetchOffsets(s.Context(), "g") // a group that does not exist has no commits
	if o, ok := offsets.Lookup("in", partition); ok {
		return o.At
	}
	return -1
}

func (s consumeStory) wantCommitted(want ...int64) {
	s.Helper()
	for partition, offset := range want {
		if got := s.committed(int32(partition)); got != offset {
			s.Errorf("partition %d is committed at %d, want %d", partition, got, offset)
		}
	}
}

func (s consumeStory) await(what string, done func() bool) {
	s.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			s.Fatalf("waited a minute for %s", what)
		}
	}
}

func (s consumeStory) awaitCommit(partition int32, offset int64) {
	s.Helper()
	s.await(fmt.Sprint("a commit at ", offset), func() bool { return s.committed(partition) == offset })
}

// groupMember is a running Consume that notes every call of its handler.
type groupMember struct {
	story   consumeStory
	monitor evenkeel.ConsumerMonitor
	cancel  context.CancelFunc
	done    chan struct{}
	err     error

	mu    sync.Mutex
	calls []evenkeel.Message
	sizes []int // of the calls
	log   strings.Builder
}

type messageHandler = func(context.Context, evenkeel.Message) error

// join reads "in" as a member of group "g". handle may be nil.
func (s consumeStory) join(config evenkeel.ConsumerConfig, handle messageHandler) *groupMember {
	config.Group = "g"
	return s.read(config, handle)
}

// read calls handle for each record of a batch until one fails, if the story is in batches.
func (s consumeStory) read(config evenkeel.ConsumerConfig, handle messageHandler) *groupMember {
	return s.readBatches(config, func(ctx context.Context, batch []evenkeel.Message) (err error) {
		for i := 0; i < len(batch) && err == nil && handle != nil; i++ {
			err = handle(ctx, batch[i])
		}
		return err
	})
}

func (s consumeStory) readBatches(config evenkeel.ConsumerConfig, handle func(context.Context, []evenkeel.Message) error) *groupMember {
	m := &groupMember{story: s, done: make(chan struct{})}
	config.Brokers, config.Monitor = s.cluster.Addrs(), &m.monitor
	config.Logger = slog.New(slog.NewTextHandler(m, nil))
	if config.Topics == nil {
		config.Topics = []string{"in"}
	}
	if config.Connection.Dial == nil {
		config.Connection.Dial = s.cluster.Dial
	}
	ctx, cancel := context.WithCancel(context.Background())
	m.cancel = cancel
	go func() {
		defer close(m.done)
		noting := func(ctx context.Context, batch []evenkeel.Message) error {
			m.mu.Lock()
			m.calls = append(m.calls, batch...)
			m.sizes = append(m.sizes, len(batch))
			m.mu.Unlock()
			return handle(ctx, batch)
		}
		if s.inBatches {
			m.err = evenkeel.ConsumeBatches(ctx, config, noting)
			return
		}
		m.err = evenkeel.Consume(ctx, config, func(ctx context.Context, message evenkeel.Message) error {
			return noting(ctx, []evenkeel.Message{message})
		})
	}()
	s.Cleanup(func() {
		cancel()
		<-m.done
		if s.Failed() {
			s.Logf("Consume returned %v and logged:\n%s", m.err, m.log.String())
		}
	})
	return m
}

func (m *groupMember) Write(p []byte) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.log.Write(p)
}

func (m *groupMember) logged(text string) int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return strings.Count(m.log.String(), text)
}

// offsets lists a partition's calls in the order that they began.
func (m *groupMember) offsets(partition int32) (offsets []int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, call := range m.calls {
		if call.Partition == partition {
			offsets = append(offsets, call.Offset)
		}
	}
	return offsets
}

// wantCalls ignores their order.
func (m *groupMember) wantCalls(partition int32, want ...int64) {
	m.story.Helper()
	if got := slices.Sorted(slices.Values(m.offsets(partition))); !slices.Equal(got, want) {
		m.story.Errorf("partition %d: handler called for %v, want %v", partition, got, want)
	}
}

func (m *groupMember) awaitHandled(n int64) {
	m.story.Helper()
	m.story.await(fmt.Sprint(n, " records to be handled"), func() bool { return m.monitor.Stats().Handled >= n })
}

func (m *groupMember) awaitPartitions(n int) {
	m.story.Helper()
	m.story.await(fmt.Sprint(n, " partitions"), func() bool { return len(m.monitor.Stats().Partitions) == n })
}

// wait is for a consumer that stops by itself.
func (m *groupMember) wait() error {
	m.story.Helper()
	select {
	case <-m.done:
	case <-time.After(time.Minute):
		m.story.Fatal("Consume did not return")
	}
	return m.err
}

func (m *groupMember) stop() error {
	m.story.Helper()
	m.cancel()
	return m.wait()
}

func (m *groupMember) wantError(parts ...string) {
	m.story.Helper()
	err := m.wait()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			m.story.Errorf("Consume returned %v, want an error with %q", err, part)
		}
	}
}

// holdKey returns a handler that ignores its context and stays in each record
// of a key until the function is called, or the test ends.
func (s consumeStory) holdKey(key string) (messageHandler, func()) {
	held := make(chan struct{})
	release := sync.OnceFunc(func() { close(held) })
	s.Cleanup(release)
	return func(_ context.Context, m evenkeel.Message) error {
		if string(m.Key) == key {
			<-held
		}
		return nil
	}, release
}
