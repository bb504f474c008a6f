//go:build kafka

package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

// patient is a cluster that is made sicker step by step. Broker 2 stays up.
type patient struct {
	*kafkatest.Cluster
	client *kgo.Client
}

func TestDoctorOnKafka(t *testing.T) {
	p := patient{Cluster: kafkatest.New(t, kafkatest.Config{
		SeparateController: true,
		Properties:         map[string]string{"min.insync.replicas": "2", "auto.leader.rebalance.enable": "false"},
		BrokerProperties:   func(id int32) map[string]string { return map[string]string{"broker.rack": fmt.Sprint("rack", id/2)} },
	})}
	p.client = adminOf(t, p.Cluster)
	_ = t.Run("a well-set cluster has no findings", p.testWellSet) &&
		t.Run("skew takes zones from the racks", p.testZones) &&
		t.Run("a load test leaves nothing", p.testMeasure) &&
		t.Run("each unsafe topic is found", p.testPlanted) &&
		t.Run("a small buffer is found", p.testBuffer) &&
		t.Run("a write is refused below the minimum ISR", p.testRefusedWrite) &&
		t.Run("an unclean election loses an acknowledged record", p.testLostRecord) &&
		t.Run("a frozen broker is unknown", p.testFrozen)
}

func (p patient) diagnose(t *testing.T, args ...string) clitest.Diagnosis {
	t.Helper()
	start := time.Now()
	d := clitest.Diagnose(t, append([]string{"-b", p.Addrs()[2], "--sample=0", "--timeout=30s"}, args...)...)
	t.Logf("%d findings in %d partitions after %.2f s", len(d.Findings), d.Checked.Partitions, time.Since(start).Seconds())
	return d
}

// await allows for the time that word of a change takes to reach a broker.
func (p patient) await(t *testing.T, wanted ...string) {
	t.Helper()
	for start := time.Now(); len(p.diagnose(t).Missing(wanted...)) > 0 && time.Since(start) < time.Minute; {
		time.Sleep(500 * time.Millisecond)
	}
	p.diagnose(t).Want(t, wanted...)
}

func (p patient) plant(t *testing.T, name, settings string, replicas ...[]int32) {
	t.Helper()
	topic := kmsg.CreateTopicsRequestTopic{Topic: name, NumPartitions: -1, ReplicationFactor: -1}
	for i, ids := range replicas {
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(i), Replicas: ids})
	}
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	request := kmsg.NewPtrCreateTopicsRequest()
	request.Topics = append(request.Topics, topic)
	response, err := request.RequestWith(t.Context(), p.client)
	succeed(t, err)
	succeed(t, kerr.ErrorForCode(response.Topics[0].ErrorCode), p.WaitInSync(name))
}

func (p patient) testWellSet(t *testing.T) {
	clitest.CreateTopic(t, p.Addrs()[0], "rehearsed --dry-run").WantStatus(term.ExitDone)
	clitest.CreateTopic(t, p.Addrs()[0], "misspelt --dry-run --set retention.msec=1").WantStatus(term.ExitFailed).WantStderr("retention.msec")
	clitest.CreateTopic(t, p.Addrs()[0], "orders --partitions 3").WantStatus(term.ExitDone) // with more, Kafka favours the smaller rack
	succeed(t, p.WaitInSync("orders"))
	d := p.diagnose(t, "--sample=10ms")
	if len(d.Findings) > 0 || d.Checked.Topics != 1 || d.Checked.Partitions != 3 || len(d.Failures) != 3 {
		t.Errorf("got %+v", d)
	}
	for _, f := range d.Failures {
		if f.Offline.Len()+f.RefuseWrites.Len()+f.CouldLose.Len()+f.Unknown.Len() > 0 {
			t.Errorf("got %+v", f)
		}
	}
}

func (p patient) testZones(t *testing.T) {
	c := clitest.On(t, p.Addrs())
	c.Pipe(manyKeys()+strings.Repeat("whale:v\n", 20_000), "produce -t orders -K:").WantStatus(term.ExitDone)
	c.Do("skew -t orders --json").WantStdout(`"zone": "rack0"`, `"zone": "rack1"`, `"cross_zone_share": 0.5,`, `"prefer-zone"`)
}

func (p patient) testMeasure(t *testing.T) {
	args := "--measure --yes -b " + p.Addrs()[0]
	if !kafkatest.Full() {
		args += " --steps 1,3 --max-bytes 1MB"
	}
	t.Log(clitest.RunPlan(t, args).WantStatus(term.ExitDone).WantStdout("within 10% of its best", "Use 9 partitions"))
	succeed(t, p.CreateTopic("seen-after-removal", 1, 3, nil))
	clitest.WantTopics(t, p.Addrs()[0], "orders", "seen-after-removal")
}

func (p patient) testPlanted(t *testing.T) {
	all, sameRack := []int32{0, 1, 2}, []int32{0, 1}
	// The brokers' settings ask for three replicas of these two.
	p.plant(t, "__consumer_offsets", "", []int32{2}, []int32{2}, []int32{2})
	p.plant(t, "__transaction_state", "", []int32{2})
	p.plant(t, "single", "min.insync.replicas=1", []int32{1})
	p.plant(t, "pair", "", sameRack)
	p.plant(t, "lossy", "min.insync.replicas=1 unclean.leader.election.enable=true", sameRack)
	p.plant(t, "above", "min.insync.replicas=4", all)
	p.plant(t, "lopsided", "", slices.Repeat([][]int32{{1, 2, 0}}, 6)...)

	d := p.diagnose(t)
	d.Want(t, "offsets-replication of topic __consumer_offsets", "transaction-replication of topic __transaction_state",
		"replication-factor of topic single", "replication-factor of topic pair", "one-rack of topic pair",
		"min-isr-equals-replicas of topic pair", "min-isr-one of topic lossy", "unclean-election of topic lossy",
		"min-isr-above-replicas of topic above", "leader-imbalance of topic lopsided")
	if f := d.Failures[1]; len(f.Offline["single"]) != 1 || len(f.RefuseWrites["pair"]) != 1 || len(f.RefuseWrites["orders"]) != 0 {
		t.Errorf("if broker 1 died: %+v", f)
	}
}

func (p patient) testBuffer(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	var writing sync.WaitGroup
	defer writing.Wait()
	defer stop()
	write := func() error {
		return p.client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: make([]byte, 100_000)}).FirstErr()
	}
	succeed(t, write())
	writing.Go(func() {
		for write() == nil {
			time.Sleep(10 * time.Millisecond)
		}
	})
	small := clitest.TempFile(t, "producer.properties", "buffer.memory=1000")
	p.diagnose(t, "-t", "orders", "--sample=2s", "--producer-config", small).Want(t, "producer-buffer of "+small)
}

func (p patient) send(t *testing.T, config evenkeel.ProducerConfig, topic, value string) error {
	config.Brokers, config.OnFailure = p.Addrs()[2:], func(evenkeel.Result) {}
	producer, err := evenkeel.NewProducer(t.Context(), config)
	succeed(t, err)
	defer producer.Close(t.Context())
	_, err = producer.SendSync(t.Context(), evenkeel.Record{Topic: topic, Value: []byte(value)})
	return err
}

func (p patient) testRefusedWrite(t *testing.T) {
	safe, hasty := evenkeel.ProducerConfig{}, evenkeel.ProducerConfig{DeliveryTimeout: 3 * time.Second}
	succeed(t, p.send(t, safe, "pair", "taken"), p.send(t, safe, "lossy", "copied"), p.Stop(1))
	p.await(t, "broker-down of broker 1", "leaderless of topic single", "below-min-isr of topic pair", "shrunken-isr of topic orders")
	if err := p.send(t, hasty, "pair", "refused"); !errors.Is(err, kerr.NotEnoughReplicas) || !errors.Is(err, evenkeel.ErrNotWritten) {
		t.Errorf("got %v, want the write refused", err)
	}
	succeed(t, p.send(t, safe, "orders", "a safe topic goes on"))
}

func (p patient) testLostRecord(t *testing.T) {
	wantStored := func(want ...string) {
		t.Helper()
		var got []string
		succeed(t, logcheck.Read(t.Context(), []kgo.Opt{kgo.SeedBrokers(p.Addrs()[2])}, "lossy", func(r *kgo.Record) { got = append(got, string(r.Value)) }))
		if !slices.Equal(got, want) {
			t.Errorf("the topic holds %q, want %q", got, want)
		}
	}
	succeed(t, p.send(t, evenkeel.ProducerConfig{Acks: evenkeel.AcksLeader}, "lossy", "acknowledged"))
	wantStored("copied", "acknowledged")
	if f := p.diagnose(t, "--if-down=0").Failures[0]; len(f.CouldLose["lossy"]) != 1 || len(f.CouldLose["pair"]) != 0 {
		t.Errorf("if broker 0 died: %+v", f)
	}

	succeed(t, p.Stop(0), p.Restart(1))
	p.await(t, "preferred-leader of broker 1", "shrunken-isr of topic lossy")
	wantStored("copied")
}

func (p patient) testFrozen(t *testing.T) {
	succeed(t, p.Freeze(1))
	p.diagnose(t, "-b", p.Addrs()[1], "--sample=1s", "--timeout=3s").Want(t, "broker-unreachable of broker 1", "broker-down of broker 0")
}

func TestDoctorOnTenThousandPartitions(t *testing.T) {
	if !kafkatest.Full() {
		t.Skip("Kafka takes a minute to create them")
	}
	p := patient{Cluster: kafkatest.New(t, kafkatest.Config{Properties: map[string]string{"broker.session.timeout.ms": "120000"}})}
	admin := kadm.NewClient(adminOf(t, p.Cluster))
	for batch := range 10 {
		names := make([]string, 100)
		for i := range names {
			names[i] = fmt.Sprint("t", 100*batch+i)
		}
		created, err := admin.CreateTopics(t.Context(), 10, 1, nil, names...)
		succeed(t, err, created.Error(), p.WaitInSync(names[99]))
	}
	for range 3 {
		d := p.diagnose(t, "--sample=1s", "--timeout=3s")
		if d.Want(t, "replication-factor of topic t999"); d.Checked.Partitions != 10_000 {
			t.Errorf("checked %+v", d.Checked)
		}
	}
}
