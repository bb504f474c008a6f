//go:build kafka

package kafkatest_test

import (
	"context"
	"errors"
	"flag"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

var separate = flag.Bool("separate-controller", false, "run the controller in its own process")

const topic = "smoke"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func produce(t *testing.T, c *kafkatest.Cluster, partition int32, opts ...kgo.Opt) {
	t.Helper()
	client, err := c.Client(append(opts, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(100*time.Millisecond))...)
	must(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must(t, client.ProduceSync(ctx, &kgo.Record{Topic: topic, Partition: partition}).FirstErr())
}

// answers reports whether the broker at addr answers a request within d.
func answers(t *testing.T, addr string, d time.Duration) bool {
	t.Helper()
	client, err := kgo.NewClient(kgo.SeedBrokers(addr))
	must(t, err)
	defer client.Close()
	result := make(chan error, 1)
	go func() { result <- client.Ping(t.Context()) }()
	select {
	case err := <-result:
		return err == nil
	case <-time.After(d):
		return false
	}
}

func wantRefused(t *testing.T, addr string) {
	t.Helper()
	if _, err := net.Dial("tcp", addr); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Fatalf("dial %s: %v, want a refusal", addr, err)
	}
}

func waitForNewLeader(t *testing.T, c *kafkatest.Cluster, partition, old int32) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if leader, err := c.Leader(topic, partition); err == nil && leader >= 0 && leader != old {
			return
		}
	}
	t.Fatalf("broker %d still leads partition %d", old, partition)
}

func TestClusterSurvivesEveryFault(t *testing.T) {
	c := kafkatest.New(t, kafkatest.Config{
		SeparateController: *separate,
		Proxied:            true,
		Properties:         map[string]string{"broker.session.timeout.ms": "4000", "broker.heartbeat.interval.ms": "500"},
		Listeners:          map[string]string{"SECURE": "SASL_PLAINTEXT"},
		BrokerProperties: func(int32) map[string]string {
			return map[string]string{
				"listener.name.secure.sasl.enabled.mechanisms": "PLAIN",
				"listener.name.secure.plain.sasl.jaas.config":  `org.apache.kafka.common.security.plain.PlainLoginModule required user_test="test";`,
			}
		},
	})
	must(t, c.CreateTopic(topic, 3, 3, map[string]string{"min.insync.replicas": "2"}))

	t.Run("extra listener", func(t *testing.T) {
		produce(t, c, 0, kgo.SeedBrokers(c.ListenerAddrs("SECURE")...), kgo.SASL(plain.Auth{User: "test", Pass: "test"}.AsMechanism()))
	})
	t.Run("proxy", func(t *testing.T) {
		c.BlackHole(0)
		c.Delay(1, time.Hour)
		c.Refuse(2)
		if answers(t, c.Addrs()[0], 200*time.Millisecond) || answers(t, c.Addrs()[1], 200*time.Millisecond) {
			t.Error("a reply got through a sick proxy")
		}
		wantRefused(t, c.Addrs()[2])
		produce(t, c, 0, kgo.SeedBrokers(c.DirectAddrs()...)) // replication is untouched
		for id := range int32(3) {
			c.Heal(id)
		}
		for id := range int32(3) {
			produce(t, c, id)
		}
	})
	t.Run("freeze", func(t *testing.T) {
		must(t, c.Freeze(1))
		waitForNewLeader(t, c, 1, 1)
		must(t, c.Thaw(1))
		must(t, c.WaitInSync(topic))
		if !answers(t, c.Addrs()[1], time.Minute) {
			t.Error("the thawed broker does not answer")
		}
	})
	t.Run("kill and restart", func(t *testing.T) {
		leader, err := c.Leader(topic, 0)
		must(t, err)
		must(t, c.Kill(leader))
		wantRefused(t, c.Addrs()[leader])
		waitForNewLeader(t, c, 0, leader)
		produce(t, c, 0)
		must(t, c.Restart(leader))
		must(t, c.WaitInSync(topic))
		if !answers(t, c.Addrs()[leader], time.Minute) {
			t.Error("the restarted broker does not answer")
		}
	})
	t.Run("stop", func(t *testing.T) {
		must(t, c.Stop(2))
		wantRefused(t, c.Addrs()[2])
		produce(t, c, 2)
	})
}
