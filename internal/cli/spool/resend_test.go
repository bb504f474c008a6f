//go:build unix

package spool

import (
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/keeltest"
	"github.com/evenkeel/evenkeel/route"
)

var longAgo = time.UnixMilli(1e12)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// frameOf makes a batch of lines such as "key:value".
func frameOf(at time.Time, lines ...string) batch.Plain {
	b := batch.New(make([]byte, 1000+2*len(strings.Join(lines, ""))))
	for _, line := range lines {
		key, value, _ := strings.Cut(line, ":")
		r := batch.Record{Key: []byte(key), Value: []byte(value), Millis: at.UnixMilli()}
		b.Append(&r, r.BodySize())
	}
	return b.AppendPlain(nil)
}

// leave adds to the spool in dir, for partition 0 of the cluster's topic.
func leave(c clitest.ProduceTarget, dir, topic string, add func(*spool.Queue) error) {
	c.T.Helper()
	s, err := spool.Open(nil, dir, 1<<30)
	must(c.T, err)
	must(c.T, s.Bind("kfake"))
	must(c.T, errors.Join(add(s.Queue(spool.ID{Topic: topic, TopicID: c.Fake().TopicInfo(topic).TopicID})), s.Close()))
}

func waiting(at time.Time, lines ...string) func(*spool.Queue) error {
	return func(q *spool.Queue) error { return q.Append([]batch.Plain{frameOf(at, lines...)}, 0) }
}

func wantStored(c clitest.ProduceTarget, want ...string) {
	c.T.Helper()
	var got []string
	for _, r := range c.Stored() {
		got = append(got, fmt.Sprintf("%s:%s", r.Key, r.Value))
	}
	if !slices.Equal(got, want) {
		c.T.Fatalf("the topic has %.200q, want %q", got, want)
	}
}

func runSpool(c clitest.ProduceTarget, verb, dir string, more ...string) clitest.Result {
	return clitest.Run(c.T, "", append([]string{"spool", verb, dir, "-b", c.Addrs()[0]}, more...)...)
}

// follow runs the advised command that has the verb, and returns its output.
func follow(t *testing.T, stderr, verb string, wantSuccess bool) string {
	t.Helper()
	advice := regexp.MustCompile(`(?m)^\s*evenkeel spool ` + verb + ` .*`).FindString(stderr)
	output, err := exec.Command("sh", "-c", advice).CombinedOutput()
	if advice == "" || (err == nil) != wantSuccess {
		t.Fatalf("%q gave %v: %s\nafter: %s", advice, err, output, stderr)
	}
	return string(output)
}

func refuseProduce(c clitest.ProduceTarget, err *kerr.Error) *kfake.FaultHandle {
	return c.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "out", Err: err, Count: -1})
}

func TestRefusedRecordsAreKeptListedAndSentAgain(t *testing.T) {
	t.Parallel()
	c, dir := clitest.NewProduceTarget(t, 1), t.TempDir()
	leave(c, dir, "out", waiting(longAgo, "a:1", "b:2"))
	refusal := refuseProduce(c, kerr.InvalidTimestamp)
	drained := runSpool(c, "drain", dir).WantStatus(1).WantStderr("2 records set aside")
	if listed := follow(t, drained.Stderr, "inspect", false); !strings.Contains(listed, "INVALID_TIMESTAMP") {
		t.Errorf("inspect gives no cause: %s", listed)
	}
	runSpool(c, "resend", dir).WantStatus(1).WantStderr("2 records refused", "INVALID_TIMESTAMP")
	refusal.Remove()

	c.Produce("a:3\n", "-K:", "--spool", dir).WantStatus(1).WantStderr("Stored 1 record", "2 records set aside")
	var report spoolReport
	clitest.Run(t, "", "spool", "inspect", dir, "--json").WantStatus(1).Decode(&report)
	printed := clitest.Run(t, "", "spool", "inspect", dir, "--set-aside").WantStdout(`"key":"a","value":"1"`)
	if report.SetAside != 2 || report.Records != 0 || len(report.Refusals) != 1 || report.Refusals[0].Records != 2 || strings.Count(printed.Stdout, "\n") != 2 {
		t.Errorf("%+v\n%v", report, printed)
	}
	follow(t, drained.Stderr, "resend", true)
	if wantStored(c, "a:3", "a:1", "b:2"); !c.Stored()[1].Timestamp.Equal(longAgo) {
		t.Errorf("the time became %v", c.Stored()[1].Timestamp)
	}
	clitest.Run(t, "", "spool", "inspect", dir).WantStatus(0).WantStdout("empty")
}

func TestResendRemovesOnlyWhatKafkaAcknowledged(t *testing.T) {
	t.Parallel()
	c, dir := clitest.NewProduceTarget(t, 1), t.TempDir()
	leave(c, dir, "out", func(q *spool.Queue) error {
		return errors.Join(waiting(longAgo, "w:waits")(q), q.SetAside(frameOf(longAgo, "a:1", "huge:"+strings.Repeat("x", 2<<20), "a:2"), "\x1b[2Jtoo old"))
	})
	if listed := clitest.Run(t, "", "spool", "inspect", dir).WantStdout("too old", "3 records set aside", "1 record ("); strings.Contains(listed.Stdout, "\x1b") {
		t.Errorf("a broker's text reached the terminal: %q", listed.Stdout)
	}
	outage := refuseProduce(c, kerr.NotEnoughReplicas)
	runSpool(c, "resend", dir, "-X", "delivery.timeout.ms=300").WantStatus(1).WantStderr("Stored 0 records", "stays in the spool")
	outage.Remove()
	other := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"out": 1}, Options: []kfake.Opt{kfake.ClusterID("elsewhere")}})
	clitest.Run(t, "", "spool", "resend", dir, "-b", other.Addrs()[0]).WantStatus(1).WantStderr("another cluster")
	runSpool(c, "resend", dir, "-X", "acks=0").WantStatus(2)

	runSpool(c, "resend", dir, "--new-time").WantStatus(1).WantStderr("Stored 2 records", "1 record refused")
	if wantStored(c, "a:1", "a:2"); c.Stored()[0].Timestamp.Equal(longAgo) {
		t.Error("the record kept its time")
	}
	clitest.Run(t, "", "spool", "inspect", dir).WantStdout("too large", "1 record set aside", "1 record (")
}

func TestRecordsOfADeletedTopicComeOutAsAdvised(t *testing.T) {
	t.Parallel()
	c, dir := clitest.NewProduceTarget(t, 1), t.TempDir()
	leave(c, dir, "out", waiting(longAgo, "a:1", "b:2", "c:3", "d:4"))
	must(t, c.DeleteTopic("out"))
	drained := runSpool(c, "drain", dir).WantStatus(1).WantStderr("4 records in", "deleted")
	if strings.Contains(drained.Stderr, "spool drain") || !strings.Contains(follow(t, drained.Stderr, "inspect", true), `"key":"d","value":"4"`) {
		t.Errorf("the advice does not work: %v", drained)
	}

	must(t, c.CreateTopic("out", 5, nil))
	runSpool(c, "drain", dir).WantStatus(1).WantStderr("Stored 0 records", "4 records in")
	follow(t, drained.Stderr, "resend", true)
	stored := c.Stored()
	for _, r := range stored {
		if r.Partition != route.Murmur2.Partition(r.Key, 5) || len(stored) != 4 {
			t.Errorf("key %s is on partition %d, among %d records", r.Key, r.Partition, len(stored))
		}
	}
	clitest.Run(t, "", "spool", "inspect", dir).WantStatus(0).WantStdout("empty")
}

func TestResendToAnotherTopicTakesOneTopicsRecords(t *testing.T) {
	t.Parallel()
	c, dir := clitest.NewProduceTarget(t, 5), t.TempDir()
	for _, topic := range []string{"one", "two"} {
		must(t, c.CreateTopic(topic, 1, nil))
		leave(c, dir, topic, func(q *spool.Queue) error { return q.SetAside(frameOf(longAgo, "a:"+topic, "b:"+topic), "too large") })
	}
	runSpool(c, "resend", dir, "--to", "out").WantStatus(2).WantStderr("say with -t")
	runSpool(c, "resend", dir, "--to", "out", "-t", "two", "--keep-partitions").WantStatus(0)
	if wantStored(c, "a:two", "b:two"); c.Stored()[0].Partition != 0 || c.Stored()[1].Partition != 0 {
		t.Error("the records left their partition")
	}
	clitest.Run(t, "", "spool", "inspect", dir).WantStatus(1).WantStdout("2 records set aside", "one")
}
