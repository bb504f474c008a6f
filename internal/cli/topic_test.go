package cli

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/keeltest"
)

func createTopic(t *testing.T, address, args string) cliResult {
	return runCLI(t, "", strings.Fields("topic create -b "+address+" "+args)...)
}

func TestTopicsAreSafeByDefault(t *testing.T) {
	cluster := keeltest.New(t, keeltest.Config{})
	address := cluster.Addrs()[0]
	createTopic(t, address, "orders --dry-run").wantStatus(exitDone).wantStdout("Would create topic orders: 9 partitions, 3 replicas")
	wantTopics(t, address)

	asked := make(chan kmsg.CreateTopicsRequestTopic, 10)
	cluster.Fake().ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		asked <- request.(*kmsg.CreateTopicsRequest).Topics[0]
		return nil, nil, false
	})
	if result := createTopic(t, address, "-t orders --partitions 4 --set retention.ms=1000").wantStatus(exitDone); result.stderr != "" {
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
	wantTopics(t, address, "orders")

	createTopic(t, address, "orders").wantStatus(exitFailed).wantStderr("already exists")
	createTopic(t, address, "orders --if-not-exists --json").wantStatus(exitDone).wantStdout(`"created": false`)
	createTopic(t, address, "weak --min-isr 1 --set unclean.leader.election.enable=true").wantStatus(exitDone).wantStderr("leader alone", "may become leader")
}

func TestASmallClusterNeedsAnExplicitChoice(t *testing.T) {
	address := keeltest.New(t, keeltest.Config{Brokers: 1}).Addrs()[0]
	createTopic(t, address, "t").wantStatus(exitUsage).wantStderr("only 1 broker up", "--replicas 1")
	createTopic(t, address, "t --replicas 2").wantStatus(exitFailed).wantStderr("only 1 broker up")
	wantTopics(t, address)
	createTopic(t, address, "t --replicas 1").wantStatus(exitDone).wantStdout("min.insync.replicas=1").wantStderr("one copy")

	createTopic(t, address, "t --if-not-exists").wantStatus(exitDone).wantStdout("is left as it is")
	createTopic(t, address, "u --if-not-exists").wantStatus(exitUsage).wantStderr("only 1 broker up")
	wantTopics(t, address, "t")
}

func TestTopicCreateRefusesWrongUsage(t *testing.T) {
	for _, args := range []string{"", "a -t b", "a/b", "..", "t --partitions 0", "t --replicas 0", "t --min-isr 4", "t --min-isr 0",
		"t --set min.insync.replicas=x", "t --set x", "t --min-isr 2 --set min.insync.replicas=1"} {
		createTopic(t, "127.0.0.1:1", args).wantStatus(exitUsage)
	}
}
