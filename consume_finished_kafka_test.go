//go:build kafka && unix

package evenkeel_test

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

const stuckMemberEnv = "EVENKEEL_TEST_STUCK_MEMBER" // the broker, the topic and the group, with spaces between

// init turns this test binary into a member that never finishes offset 0. It
// writes the offset and the time of each record that it does finish to stdout.
func init() {
	args := strings.Fields(os.Getenv(stuckMemberEnv))
	if len(args) == 0 {
		return
	}
	ctx, _ := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	if err := evenkeel.Consume(ctx, evenkeel.ConsumerConfig{
		Brokers: args[:1], Topics: args[1:2], Group: args[2], InstanceID: "one", DrainTimeout: time.Second,
	}, func(ctx context.Context, m evenkeel.Message) error {
		if m.Offset == 0 {
			<-ctx.Done()
			return nil
		}
		time.Sleep(8 * time.Millisecond)
		_, err := os.Stdout.Write(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(m.Offset)), uint64(time.Now().UnixNano())))
		return evenkeel.Fatal(err)
	}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

// finishBehindAStuckRecord signals a member once it has finished that many
// records, and returns when it finished each.
func finishBehindAStuckRecord(p *memberProcesses, group string, records int, end syscall.Signal) map[int64]time.Time {
	cmd := exec.CommandContext(p.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), fmt.Sprint(stuckMemberEnv, "=", p.brokers[0], " in ", group))
	stdout, err := cmd.StdoutPipe()
	p.must(err)
	p.must(cmd.Start())
	defer time.AfterFunc(time.Minute, func() { _ = cmd.Process.Kill() }).Stop()
	finished, entry := map[int64]time.Time{}, make([]byte, 16)
	for _, err := io.ReadFull(stdout, entry); err == nil; _, err = io.ReadFull(stdout, entry) {
		if finished[int64(binary.BigEndian.Uint64(entry))] = time.Unix(0, int64(binary.BigEndian.Uint64(entry[8:]))); len(finished) == records {
			p.must(cmd.Process.Signal(end))
		}
	}
	if err := cmd.Wait(); len(finished) < records || err != nil && end != syscall.SIGKILL {
		p.Fatalf("the member finished %d records, and ended with %v", len(finished), err)
	}
	return finished
}

// readTheRest returns how often each offset of a partition was handled.
func readTheRest(p *memberProcesses, config evenkeel.ConsumerConfig) map[int64]int {
	var mu sync.Mutex
	calls := map[int64]int{}
	config.Brokers, config.Topics, config.StopAtEnd = p.brokers, []string{"in"}, true
	p.must(evenkeel.Consume(p.Context(), config, func(_ context.Context, m evenkeel.Message) error {
		mu.Lock()
		defer mu.Unlock()
		calls[m.Offset]++
		return nil
	}))
	return calls
}

func TestConsumeOnKafka(t *testing.T) {
	const records = 24_000
	cluster := kafkatest.New(t, kafkatest.Config{Brokers: 1, Properties: map[string]string{
		"group.initial.rebalance.delay.ms": "0", "group.consumer.heartbeat.interval.ms": "500", "group.consumer.min.heartbeat.interval.ms": "500",
	}})
	p := &memberProcesses{T: t, brokers: cluster.Addrs()}
	p.must(cluster.CreateTopic("in", 1, 1, nil))
	p.fill(records)

	for name, end := range map[string]syscall.Signal{"killed": syscall.SIGKILL, "stopped": syscall.SIGTERM} {
		t.Run("finished work is kept when "+name, func(t *testing.T) {
			checkRepeats(t, p.brokers, records, name, end)
		})
	}

	t.Run("the broker assigns the topics of a pattern", func(t *testing.T) {
		checkServerAssignment(t, cluster)
	})
}

func checkRepeats(t *testing.T, brokers []string, records int64, group string, end syscall.Signal) {
	p := &memberProcesses{T: t, brokers: brokers}
	finished := finishBehindAStuckRecord(p, group, 20_000, end)
	calls := readTheRest(p, evenkeel.ConsumerConfig{Group: group, InstanceID: "one"})
	repeated, oldest, last := 0, time.Now(), time.Time{}
	for offset := range records {
		at, was := finished[offset]
		if !was && calls[offset] != 1 {
			t.Fatalf("offset %d was handled %d times", offset, calls[offset])
		}
		if at.After(last) {
			last = at
		}
		if was && calls[offset] > 0 {
			if repeated++; at.Before(oldest) {
				oldest = at
			}
		}
	}
	t.Logf("%d of %d finished records were repeated, from the last %v of work", repeated, len(finished), max(last.Sub(oldest), 0))
	if end == syscall.SIGTERM && repeated > 0 || repeated == len(finished) {
		t.Error("that is too many")
	}
}

func checkServerAssignment(t *testing.T, cluster *kafkatest.Cluster) {
	p := &memberProcesses{T: t, brokers: cluster.Addrs()}
	client, err := cluster.Client(kgo.RecordPartitioner(kgo.RoundRobinPartitioner()))
	p.must(err)
	defer client.Close()
	p.must(cluster.CreateTopic("part-a", 4, 1, nil))
	for i := range 4000 {
		client.Produce(t.Context(), &kgo.Record{Topic: "part-a", Key: fmt.Append(nil, i%40)}, nil)
	}
	p.must(client.Flush(t.Context()))

	var handled [2]atomic.Int64
	var members sync.WaitGroup
	defer members.Wait()
	for i := range handled {
		members.Go(func() {
			if err := evenkeel.Consume(t.Context(), evenkeel.ConsumerConfig{
				Brokers: p.brokers, TopicPattern: "part-.*", Group: "modern", ServerAssignment: true, StopAtEnd: true, Concurrency: 4,
				SessionTimeout: time.Second, // The work is longer, so it ends only if Kafka confirms the members as we ask it to.
			}, func(context.Context, evenkeel.Message) error {
				time.Sleep(5 * time.Millisecond)
				handled[i].Add(1)
				return nil
			}); err != nil {
				t.Error(err)
			}
		})
		for deadline := time.Now().Add(time.Minute); handled[i].Load() == 0 && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
		}
	}
	groups, err := kadm.NewClient(client).DescribeConsumerGroups(t.Context(), "modern")
	members.Wait()
	if a, b := handled[0].Load(), handled[1].Load(); err != nil || len(groups["modern"].Members) != 2 || a+b != 4000 {
		t.Errorf("the members handled %d and %d records, and the broker has %+v (%v)", a, b, groups, err)
	}
}
