package cli

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/keeltest"
)

func runPlan(t *testing.T, args string) cliResult {
	return runCLI(t, "", strings.Fields("plan "+args)...)
}

func TestPlanShowsItsArithmetic(t *testing.T) {
	const rates = "--throughput 1GB/s --consumer-rate 50MB/s "
	runPlan(t, rates+"--json").wantStatus(exitDone).wantStdout(`"min_partitions": 20,`, `"partitions": 25,`)
	runPlan(t, rates+"--brokers 6 --current 16 --retention 1.5d").wantStatus(exitDone).wantStdout(
		"1 GB/s ÷ 50 MB/s a consumer = 20", "20 + 25% = 25", "1 GB/s × 36h × 3 replicas = 389 TB, or 64.8 TB a broker",
		"from 16 to 24 partitions gives 66.7% of keys", "Use 24 partitions")
	runPlan(t, rates+"--hot-key 18%").wantStatus(exitFailed).wantStdout("a ceiling of 278 MB/s", "No number of partitions is enough")
	runPlan(t, rates+"--current 30").wantStdout("Keep the 30 partitions")
	runPlan(t, "-b 2 --hot-key 0.25").wantStatus(exitDone).wantStdout("= 4 to 6", "1 ÷ 25% = 4 partitions", "× 2 replicas").wantStderr("plans for 2")
}

func TestPlanRefusesWrongUsage(t *testing.T) {
	for args, want := range map[string]string{
		"":                                     "--throughput",
		"--throughput 1GB/s":                   "--consumer-rate",
		"--throughput 1Gb/s":                   "bytes a second",
		"--throughput 1PB/s --consumer-rate 1": "check the units",
		"-b 3 --consumer-rate 0":               "above 0",
		"-b 3 --replicas -1":                   "above 0",
		"-b 0":                                 "--brokers is 0",
		"-b 3 --hot-key 1":                     "18%",
		"-b 3 --hot-key NaN":                   "18%",
		"-b 3 --retention 7":                   "7d",
		"-b 3 --measure":                       "need a cluster",
		"-b 3 --yes":                           "needs --measure",
		"-b 127.0.0.1:1 --measure --steps 0":   "--steps",
		"-b 127.0.0.1:1 --measure --record-size 1": "--record-size",
	} {
		runPlan(t, args).wantStatus(exitUsage).wantStderr(want)
	}
}

func TestPlanTakesWhatItCanFromACluster(t *testing.T) {
	brokers := "-b " + keeltest.New(t, keeltest.Config{Brokers: 4, Topics: map[string]int32{"t": 6}}).Addrs()[0]
	runPlan(t, brokers+" -t t").wantStatus(exitDone).wantStdout("× 4 = 8 to 12", "from 6 to 12 partitions gives 50%")
	runPlan(t, brokers+" -t nothing").wantStatus(exitFailed).wantStderr(`topic "nothing"`)
}

func wantTopics(t *testing.T, address string, want ...string) {
	t.Helper()
	admin, err := kadm.NewOptClient(kgo.SeedBrokers(address))
	if err != nil {
		t.Fatal(err)
	}
	defer admin.Close()
	if topics, err := admin.ListTopics(t.Context()); err != nil || !slices.Equal(topics.Names(), want) {
		t.Errorf("got the topics %v and %v, want %v", topics.Names(), err, want)
	}
}

func TestMeasureAsksFirstAndLeavesNothing(t *testing.T) {
	cluster := keeltest.New(t, keeltest.Config{})
	address := cluster.Addrs()[0]
	args := []string{"plan", "-b", address, "--measure", "--steps", "3,1", "--max-bytes", "100KiB", "--duration", "1m", "--throughput", "1MB/s"}
	created := make(chan int32, 10)
	cluster.Fake().ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		created <- request.(*kmsg.CreateTopicsRequest).Topics[0].NumPartitions
		return nil, nil, false
	})
	for _, answer := range []string{"", "n\n", "yesterday\n"} {
		runCLI(t, answer, args...).wantStatus(exitFailed).wantStderr("Go ahead?", "nothing was measured")
	}
	if len(created) > 0 {
		t.Fatal("a topic was created without consent")
	}
	var result planResult
	runCLI(t, "Y\r\n", append(args, "--json")...).wantStatus(exitDone).decode(&result)
	if m := result.Measured; len(m) != 2 || m[0].Records != 100 || m[1].Partitions != 3 || result.ForWrites == 0 || <-created != 1 || <-created != 3 {
		t.Errorf("got %+v", result)
	}
	runCLI(t, "", append(args, "--yes")...).wantStatus(exitDone).wantStdout("RECORDS/S", "a partition = ")
	wantTopics(t, address)
}

func TestInterruptedMeasureRemovesItsTopic(t *testing.T) {
	for _, during := range []kmsg.Key{kmsg.CreateTopics, kmsg.Produce} {
		cluster := keeltest.New(t, keeltest.Config{})
		ctx, interrupt := context.WithCancel(t.Context())
		cluster.Fake().ControlKey(during.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			interrupt()
			return nil, nil, false
		})
		runCLIContext(ctx, t, "", "plan", "-b", cluster.Addrs()[0], "--measure", "--yes").wantStatus(exitFailed).wantStderr("step 1 of 5")
		wantTopics(t, cluster.Addrs()[0])
	}
}

func TestMeasureNamesATopicThatItCannotRemove(t *testing.T) {
	cluster := keeltest.New(t, keeltest.Config{})
	cluster.Fake().ControlKey(kmsg.DeleteTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.DeleteTopicsResponse)
		response.Topics = []kmsg.DeleteTopicsResponseTopic{{Topic: request.(*kmsg.DeleteTopicsRequest).Topics[0].Topic, ErrorCode: kerr.TopicDeletionDisabled.Code}}
		return response, nil, true
	})
	runPlan(t, "--measure -y --max-bytes 1KiB -b "+cluster.Addrs()[0]).wantStatus(exitFailed).
		wantStderr("step 1 of", "scratch topic evenkeel-measure-", "TOPIC_DELETION_DISABLED")
}
