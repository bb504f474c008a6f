package topic

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/keeltest"
)

func TestTopicsAreSafeByDefault(t *testing.T) {
	cluster := keeltest.New(t, keeltest.Config{})
	address := cluster.Addrs()[0]
	clitest.CreateTopic(t, address, "orders --dry-run").WantStatus(term.ExitDone).WantStdout("Would create topic orders: 9 partitions, 3 replicas")
	clitest.WantTopics(t, address)

	asked := make(chan kmsg.CreateTopicsRequestTopic, 10)
	cluster.Fake().ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		asked <- request.(*kmsg.CreateTopicsRequest).Topics[0]
		return nil, nil, false
	})
	if result := clitest.CreateTopic(t, address, "-t orders --partitions 4 --set retention.ms=1000").WantStatus(term.ExitDone); result.Stderr != "" {
		t.Errorf("want no warning, got %v", result)
	}
	topic, settings := <-asked, map[string]string{}
	for _, config := range topic.Configs {
		settings[config.Name] = *config.Value
	}
	if topic.NumPartitions != 4 || topic.ReplicationFactor != 3 ||
		settings["min.insync.replicas"] != "2" || settings["unclean.leader.election.enable"] != "false" || settings["retention.ms"] != "1000" {
		t.Errorf("asked for %+v with %v", topic, settings)
	}
	clitest.WantTopics(t, address, "orders")

	clitest.CreateTopic(t, address, "orders").WantStatus(term.ExitFailed).WantStderr("already exists")
	clitest.CreateTopic(t, address, "orders --if-not-exists --json").WantStatus(term.ExitDone).WantStdout(`"created": false`)
	clitest.CreateTopic(t, address, "weak --min-isr 1 --set unclean.leader.election.enable=true").WantStatus(term.ExitDone).WantStderr("leader alone", "may become leader")
}

func TestASmallClusterNeedsAnExplicitChoice(t *testing.T) {
	address := keeltest.New(t, keeltest.Config{Brokers: 1}).Addrs()[0]
	clitest.CreateTopic(t, address, "t").WantStatus(term.ExitUsage).WantStderr("only 1 broker up", "--replicas 1")
	clitest.CreateTopic(t, address, "t --replicas 2").WantStatus(term.ExitFailed).WantStderr("only 1 broker up")
	clitest.WantTopics(t, address)
	clitest.CreateTopic(t, address, "t --replicas 1").WantStatus(term.ExitDone).WantStdout("min.insync.replicas=1").WantStderr("one copy")

	clitest.CreateTopic(t, address, "t --if-not-exists").WantStatus(term.ExitDone).WantStdout("is left as it is")
	clitest.CreateTopic(t, address, "u --if-not-exists").WantStatus(term.ExitUsage).WantStderr("only 1 broker up")
	clitest.WantTopics(t, address, "t")
}

func TestTopicCreateRefusesWrongUsage(t *testing.T) {
	for _, args := range []string{"", "a -t b", "a/b", "..", "t --partitions 0", "t --replicas 0", "t --min-isr 4", "t --min-isr 0",
		"t --set min.insync.replicas=x", "t --set x", "t --min-isr 2 --set min.insync.replicas=1"} {
		clitest.CreateTopic(t, "127.0.0.1:1", args).WantStatus(term.ExitUsage)
	}
}
