package plan

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/keeltest"
)

func TestPlanShowsItsArithmetic(t *testing.T) {
	const rates = "--throughput 1GB/s --consumer-rate 50MB/s "
	clitest.RunPlan(t, rates+"--json").WantStatus(term.ExitDone).WantStdout(`"min_partitions": 20,`, `"partitions": 25,`)
	clitest.RunPlan(t, rates+"--brokers 6 --current 16 --retention 1.5d").WantStatus(term.ExitDone).WantStdout(
		"1 GB/s ÷ 50 MB/s a consumer = 20", "20 + 25% = 25", "1 GB/s × 36h × 3 replicas = 389 TB", "at most 390 TB, or 65 TB a broker",
		"from 16 to 24 partitions gives 66.7% of keys", "Use 24 partitions")
	clitest.RunPlan(t, rates+"--hot-key 18%").WantStatus(term.ExitFailed).WantStdout("a ceiling of 278 MB/s", "No number of partitions is enough")
	clitest.RunPlan(t, rates+"--current 30").WantStdout("Keep the 30 partitions")
	clitest.RunPlan(t, "-b 2 --hot-key 0.25").WantStatus(term.ExitDone).WantStdout("= 4 to 6", "1 ÷ 25% = 4 partitions", "× 2 replicas").WantStderr("plans for 2")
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
		clitest.RunPlan(t, args).WantStatus(term.ExitUsage).WantStderr(want)
	}
}

func TestPlanTakesWhatItCanFromACluster(t *testing.T) {
	brokers := "-b " + keeltest.New(t, keeltest.Config{Brokers: 4, Topics: map[string]int32{"t": 6}}).Addrs()[0]
	clitest.RunPlan(t, brokers+" -t t").WantStatus(term.ExitDone).WantStdout("× 4 = 8 to 12", "from 6 to 12 partitions gives 50%")
	clitest.RunPlan(t, brokers+" -t nothing").WantStatus(term.ExitFailed).WantStderr(`topic "nothing"`)
}

func TestMeasureAsksFirstAndLeavesNothing(t *testing.T) {
	cluster := keeltest.New(t, keeltest.Config{})
	address := cluster.Addrs()[0]
	args := []string{"plan", "-b", address, "--measure", "--steps", "3,1", "--max-bytes", "100KiB", "--duration", "1m", "--throughput", "1MB/s"}
	created := make(chan int32, 10)
	cluster.Fake().ControlKey(kmsg.CreateTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if create := request.(*kmsg.CreateTopicsRequest); !create.ValidateOnly {
			created <- create.Topics[0].NumPartitions
		}
		return nil, nil, false
	})
	for _, answer := range []string{"", "n\n", "yesterday\n"} {
		clitest.Run(t, answer, args...).WantStatus(term.ExitFailed).WantStderr("Go ahead?", "nothing was measured")
	}
	if len(created) > 0 {
		t.Fatal("a topic was created without consent")
	}
	var result planResult
	clitest.Run(t, "Y\r\n", append(args, "--json")...).WantStatus(term.ExitDone).Decode(&result)
	if m := result.Measured; len(m) != 2 || m[0].Records != 100 || m[1].Partitions != 3 || result.ForWrites == 0 || <-created != 1 || <-created != 3 {
		t.Errorf("got %+v", result)
	}
	clitest.Run(t, "", append(args, "--yes")...).WantStatus(term.ExitDone).WantStdout("RECORDS/S", "a partition = ")
	clitest.WantTopics(t, address)
}

func TestInterruptedMeasureRemovesItsTopic(t *testing.T) {
	for _, during := range []kmsg.Key{kmsg.CreateTopics, kmsg.Produce} {
		cluster := keeltest.New(t, keeltest.Config{})
		ctx, interrupt := context.WithCancel(t.Context())
		cluster.Fake().ControlKey(during.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
			interrupt()
			return nil, nil, false
		})
		clitest.RunContext(ctx, t, "", "plan", "-b", cluster.Addrs()[0], "--measure", "--yes").WantStatus(term.ExitFailed).WantStderr("step 1 of 5")
		clitest.WantTopics(t, cluster.Addrs()[0])
	}
}

func TestMeasureNamesATopicThatItCannotRemove(t *testing.T) {
	cluster := keeltest.New(t, keeltest.Config{})
	cluster.Fake().ControlKey(kmsg.DeleteTopics.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		response := request.ResponseKind().(*kmsg.DeleteTopicsResponse)
		response.Topics = []kmsg.DeleteTopicsResponseTopic{{Topic: request.(*kmsg.DeleteTopicsRequest).Topics[0].Topic, ErrorCode: kerr.TopicDeletionDisabled.Code}}
		return response, nil, true
	})
	clitest.RunPlan(t, "--measure -y --max-bytes 1KiB -b "+cluster.Addrs()[0]).WantStatus(term.ExitFailed).
		WantStderr("step 1 of", "scratch topic evenkeel-measure-", "TOPIC_DELETION_DISABLED")
}
