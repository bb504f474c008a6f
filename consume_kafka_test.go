//go:build kafka && unix

package evenkeel_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

const (
	memberBrokersEnv = "EVENKEEL_TEST_MEMBER_BROKERS"
	chaosKeys        = 5000 // record i has key i % chaosKeys
)

// init turns this test binary into a group member, which can be killed.
func init() {
	if brokers := os.Getenv(memberBrokersEnv); brokers != "" {
		if err := runMemberProcess(strings.Split(brokers, ",")); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
		os.Exit(0)
	}
}

// runMemberProcess appends each record's value to stdout once it has worked on
// it, and stops when stdin closes. All members share one file, which so holds
// the order of all handlings.
func runMemberProcess(brokers []string) error {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go func() { _, _ = io.Copy(io.Discard, os.Stdin); stop() }()
	return evenkeel.Consume(ctx, evenkeel.ConsumerConfig{
		Brokers: brokers, Group: "g", Topics: []string{"in"}, Concurrency: 128,
		SessionTimeout: 2 * time.Second, CommitInterval: 200 * time.Millisecond,
		Logger: slog.Default().With("pid", os.Getpid()),
	}, func(_ context.Context, m evenkeel.Message) error {
		time.Sleep(rand.N(10 * time.Millisecond))
		if m.Offset%5000 == 1000 {
			time.Sleep(time.Second) // so that every kill finds holes
		}
		_, err := os.Stdout.Write(m.Value)
		return evenkeel.Fatal(err)
	})
}

// memberProcesses starts members and checks what they have handled.
type memberProcesses struct {
	*testing.T
	brokers      []string
	journal, log *os.File
	members      [3]*exec.Cmd
	stdins       [3]io.Closer

	read     int64 // bytes of the journal
	nextOf   [chaosKeys]uint32
	distinct int
}

func (p *memberProcesses) must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

func (p *memberProcesses) appendOnly(name string) *os.File {
	file, err := os.OpenFile(filepath.Join(p.TempDir(), name), os.O_CREATE|os.O_RDWR|os.O_APPEND, 0o600)
	p.must(err)
	p.Cleanup(func() { file.Close() })
	return file
}

func (p *memberProcesses) start(i int) {
	cmd := exec.CommandContext(p.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), memberBrokersEnv+"="+strings.Join(p.brokers, ","))
	cmd.Stdout, cmd.Stderr = p.journal, p.log
	stdin, err := cmd.StdinPipe()
	p.must(err)
	p.must(cmd.Start())
	p.members[i], p.stdins[i] = cmd, stdin
}

func (p *memberProcesses) kill(i int) {
	p.must(p.members[i].Process.Kill())
	if err := p.members[i].Wait(); p.members[i].ProcessState.Exited() {
		p.Fatalf("a member had ended by itself: %v", err)
	}
}

func (p *memberProcesses) stop(i int) error {
	p.stdins[i].Close()
	return p.members[i].Wait()
}

// awaitDistinct fails if a record is handled before its key's previous one.
func (p *memberProcesses) awaitDistinct(want int) {
	p.Helper()
	for movedAt := time.Now(); p.distinct < want; time.Sleep(20 * time.Millisecond) {
		added, err := io.ReadAll(io.NewSectionReader(p.journal, p.read, 1<<40))
		p.must(err)
		for ; len(added) >= 4; added, p.read = added[4:], p.read+4 {
			id := binary.BigEndian.Uint32(added)
			switch key, sequence := id%chaosKeys, id/chaosKeys; {
			case sequence > p.nextOf[key]:
				p.Fatalf("key %d: record %d was handled before record %d", key, sequence, p.nextOf[key])
			case sequence == p.nextOf[key]:
				p.nextOf[key]++
				p.distinct++
				movedAt = time.Now()
			}
		}
		if time.Since(movedAt) > 2*time.Minute {
			p.Fatalf("stuck at %d of %d records", p.distinct, want)
		}
	}
}

func (p *memberProcesses) fill(records int) {
	producer, err := evenkeel.NewProducer(p.Context(), evenkeel.ProducerConfig{Brokers: p.brokers, OnStall: evenkeel.StallWait})
	p.must(err)
	for id := range uint32(records) {
		p.must(producer.Send(p.Context(), evenkeel.Record{
			Topic: "in", Key: fmt.Append(nil, id%chaosKeys), Value: binary.BigEndian.AppendUint32(nil, id),
		}))
	}
	p.must(producer.Close(p.Context()))
}

func (p *memberProcesses) awaitNoLag(admin *kadm.Client, records int) {
	var committed int64
	for deadline := time.Now().Add(time.Minute); committed != int64(records); time.Sleep(100 * time.Millisecond) {
		offsets, err := admin.FetchOffsets(p.Context(), "g")
		if time.Now().After(deadline) {
			p.Fatalf("%d of %d records are committed (%v)", committed, records, err)
		}
		committed = 0
		offsets.Each(func(o kadm.OffsetResponse) { committed += o.At })
	}
}

func TestConsumeLosesNothingWhenMembersAndTheCoordinatorAreKilled(t *testing.T) {
	records, faults := 1_000_000, 15
	properties := map[string]string{"group.min.session.timeout.ms": "1000"}
	if !kafkatest.Full() {
		records, faults = 100_000, 3
		properties["broker.session.timeout.ms"], properties["broker.heartbeat.interval.ms"] = "3000", "500"
	}
	cluster := kafkatest.New(t, kafkatest.Config{Properties: properties})
	p := &memberProcesses{T: t, brokers: cluster.Addrs()}
	p.journal, p.log = p.appendOnly("journal"), p.appendOnly("log")
	t.Cleanup(func() {
		if text, _ := os.ReadFile(p.log.Name()); t.Failed() || testing.Verbose() {
			t.Logf("the members logged:\n%s", text)
		}
	})
	p.must(cluster.CreateTopic("in", 6, 3, nil))
	p.fill(records)
	client, err := cluster.Client()
	p.must(err)
	defer client.Close()
	admin := kadm.NewClient(client)

	for i := range p.members {
		p.start(i)
	}
	var coordinator int32
	var restarting sync.WaitGroup
	defer restarting.Wait()
	for fault := 1; fault <= faults; fault++ {
		p.awaitDistinct(fault * records / (faults + 1))
		switch {
		case fault == faults/3+1:
			found := admin.FindGroupCoordinators(t.Context(), "g")["g"]
			p.must(found.Err)
			coordinator = found.NodeID
			p.must(cluster.Kill(coordinator))
		case fault == 2*faults/3+1 && kafkatest.Full():
			restarting.Go(func() {
				if err := cluster.Restart(coordinator); err != nil {
					t.Error(err)
				}
			})
		}
		member := rand.N(len(p.members))
		if fault%3 == 0 {
			p.must(p.stop(member))
		} else {
			p.kill(member)
		}
		p.start(member)
	}
	p.awaitDistinct(records)
	p.awaitNoLag(admin, records)
	for i := range p.members {
		p.must(p.stop(i))
	}
	t.Logf("%d records took %d handlings", records, p.read/4)
}

// BenchmarkConsumeKafka counts only the consumer's CPU time.
func BenchmarkConsumeKafka(b *testing.B) {
	cluster := kafkatest.New(b, kafkatest.Config{Brokers: 1, FullJIT: true, Properties: map[string]string{"group.initial.rebalance.delay.ms": "0"}})
	if err := cluster.CreateTopic("bench", 1, 1, nil); err != nil {
		b.Fatal(err)
	}
	newConsumeBench(b, cluster.Addrs()).run(b)
}
