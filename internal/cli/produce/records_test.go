package produce

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

func TestProduceJSONIsTheInverseOfConsumeJSON(t *testing.T) {
	from, to := clitest.Embedded(t), clitest.Embedded(t)
	for _, c := range []clitest.Cluster{from, to} {
		c.Create(3, nil, "a", "b")
	}
	for i, form := range [][]byte{nil, {}, []byte("null"), []byte("\"é\n\u202e"), {0xff, 0, 0x1b}} {
		headers := []kgo.RecordHeader{{Key: "h", Value: form}, {Key: "h", Value: []byte("again")}, {Key: string(form)}}
		from.Put([]string{"a", "b"}[i%2], &kgo.Record{Partition: int32(i % 3), Key: form, Value: form, Headers: headers, Timestamp: time.UnixMilli(int64(i))})
	}
	const dump = "consume -t a,b -e --json"
	to.Pipe(from.Do(dump).Stdout, "produce --json").WantStatus(0).WantStderr("Stored 5 records", "may delete them", "--new-time")
	if got, want := to.Lines(dump), from.Lines(dump); !slices.Equal(got, want) || len(want) != 5 {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestProduceJSONObeysItsFlags(t *testing.T) {
	c := clitest.NewProduceTarget(t, 3)
	const line = `{"topic":"elsewhere","partition":2,"timestamp":7,"key":"a","value":"v","headers":[{"key":"evenkeel-moved","value":"hot"}]}`
	c.Produce(line, "--json", "-p", "-1", "--new-time", "-H", "x=y").WantStatus(0).WantStderr("evenkeel-moved")
	if r := c.Stored()[0]; r.Partition != 1 || r.Timestamp.Year() == 1970 || len(r.Headers) != 1 || r.Headers[0].Key != "x" {
		t.Errorf("stored %+v", r)
	}
	c.Produce(`{"partition":2,"key":"a","value":"v"}`, "--json").WantStatus(0).WantStderr("1 record kept a partition", "-p -1")
	c.Produce(strings.Replace(line, "2", "3", 1), "--json").WantStatus(1).WantStderr("no partition 3", "-p -1")
	c.Produce(line, "--json", "-K:").WantStatus(2)
	c.Produce(line, "--new-time").WantStatus(2).WantStderr("needs --json")
}

func TestProduceJSONStopsAtALineThatIsNoRecord(t *testing.T) {
	c := clitest.NewProduceTarget(t, 1)
	c.Produce("\uFEFF{\"value\":\"1\"}\r\n \r\n{\"id\":2}\n{\"value\":\"3\"}\n", "--json").WantStatus(1).
		WantStderr("stdin line 3 and all after it were not sent", `unknown member "id"`)
	if stored := c.Stored(); len(stored) != 1 || string(stored[0].Value) != "1" {
		t.Errorf("stored %v", stored)
	}
	clitest.Run(t, `{"value":"1"}`, "produce", "--json", "-b", c.Addrs()[0]).WantStatus(1).WantStderr("name one with -t")
	clitest.Run(t, "1", "produce", "-b", c.Addrs()[0]).WantStatus(2).WantStderr(`"topic" not set`)
}

func TestProduceJSONSendsWhatSpoolInspectPrints(t *testing.T) {
	lost, dir := clitest.NewProduceTarget(t, 1), t.TempDir()
	producer, err := evenkeel.NewProducer(t.Context(), evenkeel.ProducerConfig{Brokers: lost.Addrs(), SpoolDir: dir, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		t.Fatal(err)
	}
	record := evenkeel.Record{Topic: "out", Key: []byte{0xff}, Headers: []evenkeel.Header{{Key: "h", Value: []byte{}}}, Time: time.UnixMilli(7)}
	_, err = producer.Partitions(t.Context(), "out")
	lost.Kill(0)
	now, cancel := context.WithCancel(t.Context())
	cancel()
	if err := errors.Join(err, producer.Send(t.Context(), record), producer.Close(now)); err != nil {
		t.Fatal(err)
	}

	c := clitest.Embedded(t)
	c.Create(1, nil, "out")
	c.Pipe(clitest.Run(t, "", "spool", "inspect", "--records", dir).WantStatus(0).Stdout, "produce --json").WantStatus(0)
	c.Do("consume -t out -e --json").WantStdout(`"timestamp":7,"key":{"base64":"/w=="},"value":null,"headers":[{"key":"h","value":""}]}`)
}
