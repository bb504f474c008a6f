package redrive

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/route"
)

// letter is a dead letter as version 1 of the format has it.
func letter(topic string, offset int, key, value, group, cause string) *kgo.Record {
	r := kgo.KeyStringRecord(key, value)
	for suffix, text := range map[string]string{
		"": "1", "-topic": topic, "-partition": "0", "-offset": strconv.Itoa(offset), "-time": "1767225600000",
		"-group": group, "-attempts": "5", "-error": cause,
	} {
		r.Headers = append(r.Headers, kgo.RecordHeader{Key: "evenkeel-dead-letter" + suffix, Value: []byte(text)})
	}
	return r
}

// wantValues waits, because Kafka shows a transaction a moment after its commit.
func wantValues(c clitest.Cluster, topic, want string) {
	c.Helper()
	var got []string
	clitest.WaitUntil(c.T, func() bool {
		got = strings.Fields(c.Do("consume -e -t", topic).WantStatus(0).Stdout)
		return len(got) >= len(strings.Fields(want))
	})
	if !slices.Equal(got, strings.Fields(want)) {
		c.Errorf("topic %s holds %.200v, want %.200s", topic, strings.Join(got, " "), want)
	}
}

func TestRecordsGoBackAsTheyWere(t *testing.T) { tellRoundTrip(clitest.Embedded(t)) }

func tellRoundTrip(c clitest.Cluster) {
	c.Create(3, nil, "orders", "orders-dead")
	for i, form := range [][]byte{nil, {}, {0xff, 0}, []byte("text")} {
		headers := []kgo.RecordHeader{{Key: "h", Value: form}, {Key: "h"}}
		if i == 3 {
			headers = append(headers, kgo.RecordHeader{Key: "evenkeel-moved", Value: []byte("hot")},
				kgo.RecordHeader{Key: "evenkeel-moved-for", Value: route.AppendMovedFor(nil, "orders", form)})
		}
		c.Put("orders", &kgo.Record{Partition: int32(i % 3), Key: form, Value: form, Headers: headers, Timestamp: time.Now().Add(-time.Hour)})
	}
	records := func() []string {
		lines := c.Lines("consume -t orders -e --json")
		for i := range lines {
			lines[i] = regexp.MustCompile(`"offset":\d+`).ReplaceAllString(lines[i], "")
		}
		return slices.Sorted(slices.Values(lines))
	}
	first := records()
	for range 2 { // As after a consumer's crash, each record gets two letters.
		c.Do("consume -t orders -e --dead-letter orders-dead --exec", "exit 65").WantStatus(0)
	}
	c.Do("redrive -t orders-dead --dry-run").WantStatus(0).WantStdout("exit status 65", "Would send 4 records; 4 sent before.")
	c.Do("redrive -t orders-dead").WantStatus(0).WantStdout("Sent 4 records; 4 sent before.")
	c.Do("redrive -t orders-dead").WantStatus(0).WantStdout("Sent 0 records; 8 sent before.")
	if got, want := records(), slices.Sorted(slices.Values(slices.Concat(first, first))); !slices.Equal(got, want) {
		c.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestFiltersStillSendEachRecordOnce(t *testing.T) {
	c := clitest.Embedded(t)
	c.Create(1, nil, "a", "b", "dead")
	old := letter("a", 0, "k", "0", "g", "timeout")
	old.Timestamp = time.Now().Add(-2 * time.Hour)
	c.Put("dead", old, letter("a", 1, "k", "1", "g", "status 400"), letter("b", 0, "k", "2", "g", "timeout"),
		letter("a", 2, "other", "3", "g", "timeout"), letter("a", 3, "k", "4", "h", "timeout"),
		letter("a", 4, "k", "5", "g", "timeout"), letter("a", 5, "k", "6", "g", "timeout"), kgo.StringRecord("stray"))

	c.Do("redrive -t dead --dry-run --records --key other").WantStatus(0).WantStdout(`"offset":2,"timestamp":1767225600000,"key":"other","value":"3","headers":[]}`)
	clitest.WantTopics(t, c.Brokers[0], "a", "b", "dead")
	for _, filter := range []string{"--from-group h", "--key other", "--error 400", "--from-topic b", "--until 1h", "--since 1h -c 1", "--new-time"} {
		c.Do("redrive -t dead "+filter).WantStatus(0).WantStdout("Sent 1 record;", "1 without a dead letter's headers")
	}
	c.Do("redrive -t dead --json").WantStatus(0).WantStdout(`"sent": 0`, `"sent_before": 7`)
	wantValues(c, "a", "4 3 1 0 5 6")
	wantValues(c, "b", "2")
}

func TestARefusedLetterIsLeftForALaterRun(t *testing.T) { tellRefusal(clitest.Embedded(t)) }

func tellRefusal(c clitest.Cluster) {
	c.Create(1, nil, "small-dead")
	c.Create(1, map[string]*string{"max.message.bytes": new("2000"), "retention.ms": new("-1")}, "small")
	future := letter("small", 4, "k", "future", "g", "")
	future.Headers = append(future.Headers, kgo.RecordHeader{Key: "evenkeel-dead-letter", Value: []byte("2")})
	c.Put("small-dead", letter("small", 0, "k", "1", "g", ""), letter("small", 1, "k", strings.Repeat("x", 5000), "g", ""),
		letter("small", 2, "k", "2", "g", ""), letter("__consumer_offsets", 0, "k", "v", "g", ""), future)

	c.Do("redrive -t small-dead -z none").WantStatus(1).WantStdout("Sent 2 records; 3 cannot be sent").WantStderr("MESSAGE_TOO_LARGE", "later evenkeel", "__consumer_offsets")
	wantValues(c, "small", "1 2")
	c.Do("redrive -t small-dead").WantStatus(1).WantStdout("Sent 1 record; 2 sent before; 2 cannot be sent")
	wantValues(c, "small", "1 2 "+strings.Repeat("x", 5000))
}

func TestTheLedgerOfVersionOneIsRead(t *testing.T) {
	c := clitest.Embedded(t)
	c.Create(1, nil, "a", "dead", "dead.evenkeel-redriven")
	c.Put("dead", letter("a", 7, "k", "sent", "g", ""), letter("a", 8, "k", "new", "g", ""))
	c.Put("dead.evenkeel-redriven", kgo.StringRecord("v1 39cd9e9def29c9c5045e43415d0f66a5"))
	c.Do("redrive -t dead").WantStatus(0).WantStdout("Sent 1 record; 1 sent before")
	wantValues(c, "a", "new")

	c.Put("dead.evenkeel-redriven", kgo.StringRecord("v2 unknown"))
	c.Do("redrive -t dead").WantStatus(1).WantStderr("reads only v1")
}

func TestALedgerThatForgetsIsRefused(t *testing.T) {
	c := clitest.Embedded(t)
	c.Create(1, nil, "a", "dead")
	c.Create(1, map[string]*string{"retention.ms": new("60000")}, "dead.evenkeel-redriven")
	c.Put("dead", letter("a", 0, "k", "v", "g", ""))
	c.Do("redrive -t dead").WantStatus(1).WantStderr("retention.ms to -1")
}

func TestRedriveRefusesWrongUsage(t *testing.T) {
	for _, args := range []string{"--error=", "--from-topic=", "-c 0", "--since 1h --until 2h", "--since yesterday", "-z zip"} {
		clitest.Run(t, "", strings.Fields(fmt.Sprint("redrive -t dead ", args))...).WantStatus(2).WantStderr(strings.FieldsFunc(args, func(r rune) bool { return r == ' ' || r == '=' })[0])
	}
}
