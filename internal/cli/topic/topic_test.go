package topic

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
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

	asked := make(chan kmsg.CreateTopicsRequestTopic, 100)
	cluster.Fake().ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if create := request.(*kmsg.CreateTopicsRequest); !create.ValidateOnly {
			asked <- create.Topics[0]
		}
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
	clitest.Run(t, "", "topic", "list", "-b", "plaintext://"+address+"/").WantStatus(term.ExitDone).WantStdout("orders           4         3")
	clitest.Run(t, "", "topic", "lsit", "-b", address).WantStatus(term.ExitUsage).WantStderr(`unknown command "lsit"`)

	clitest.CreateTopic(t, address, "orders").WantStatus(term.ExitFailed).WantStderr("already exists")
	clitest.CreateTopic(t, address, "orders --if-not-exists --json").WantStatus(term.ExitDone).WantStdout(`"created": false`)
	clitest.CreateTopic(t, address, "weak --min-isr 1 --set unclean.leader.election.enable=true").WantStatus(term.ExitDone).WantStderr("leader alone", "may become leader")
}

func TestAPolicyMayForbidWhatTheDefaultsAlreadyGive(t *testing.T) {
	const unclean = "unclean.leader.election.enable"
	// The default is empty for a user who may not see it.
	for byDefault, status := range map[string]int{"false": term.ExitDone, "": term.ExitDone, "true": term.ExitFailed} {
		cluster := keeltest.New(t, keeltest.Config{})
		cluster.Fake().ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			cluster.Fake().KeepControl()
			create, response := request.(*kmsg.CreateTopicsRequest), request.ResponseKind().(*kmsg.CreateTopicsResponse)
			answer := kmsg.CreateTopicsResponseTopic{Topic: create.Topics[0].Topic}
			switch {
			case slices.ContainsFunc(create.Topics[0].Configs, func(c kmsg.CreateTopicsRequestTopicConfig) bool { return c.Name == unclean }):
				answer.ErrorCode, answer.ErrorMessage = kerr.PolicyViolation.Code, new("not yours to set")
			case !create.ValidateOnly:
				return nil, nil, false
			case byDefault != "":
				answer.Configs = []kmsg.CreateTopicsResponseTopicConfig{{Name: unclean, Value: &byDefault}}
			}
			response.Topics = append(response.Topics, answer)
			return response, nil, true
		})
		c := clitest.On(t, cluster.Addrs())
		if result := c.Do("topic create orders").WantStatus(status); status == term.ExitDone {
			result.WantStdout("min.insync.replicas=2. The cluster's default applies for " + unclean)
			c.Do("keys release -t orders k").WantStatus(term.ExitDone)
		}
		c.Do("topic create other --set " + unclean + "=false").WantStatus(term.ExitFailed).WantStderr("not yours to set")
	}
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
