package consume

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

// spans are flags that kcat has too, and the values that they choose.
var spans = map[string]string{
	"-p 1":                                  "4 5 6 7",
	"-p 0 -o 2":                             "2 3",
	"-o -1":                                 "3 7",
	"-p 1 -o -100":                          "4 5 6 7",
	"-o s@1767225602000":                    "2 3 4 5 6 7",
	"-o s@1767225601500 -o e@1767225605000": "2 3 4",
	"-o s@1767225699000":                    "",
	"-p 0 -o beginning -c 2":                "0 1",
}

// fillSpans stores a record each second: 0 to 3 in one partition, and 4 to 7 in the other.
func fillSpans(c clitest.Cluster) {
	c.Create(2, map[string]*string{"retention.ms": new("-1")}, "spans")
	for i := range 8 {
		c.Put("spans", &kgo.Record{Partition: int32(i / 4), Value: fmt.Append(nil, i), Timestamp: time.Unix(1767225600+int64(i), 0)})
	}
}

func wantValues(c clitest.Cluster, line, want string) {
	c.Helper()
	if got := strings.Join(strings.Fields(strings.Join(c.Lines(line), "")), " "); got != want {
		c.Errorf("%s printed %q, want %q", line, got, want)
	}
}

func TestConsumeStartsAndStopsWhereItIsTold(t *testing.T) {
	t.Parallel()
	c := clitest.Embedded(t)
	fillSpans(c)
	for flags, want := range spans {
		wantValues(c, "consume -t spans -e "+flags, want)
	}
	wantValues(c, "consume -t spans -p 0,1 -o 1 --stop-offset 3", "1 2 5 6")
	wantValues(c, "consume -t spans -o e@2026-01-01T01:00:02+01:00", "0 1")
	c.Do("consume -t spans -e -p 2").WantStatus(1).WantStderr("partition 2")
	c.Do("consume -t spans -e -g g -o 3").WantStatus(0).WantStderr("group move")
	if quiet := c.Do("consume -t spans -e -g h -q").WantStatus(0); quiet.Stderr != "" {
		t.Errorf("-q printed %q", quiet.Stderr)
	}
}

func TestConsumeReadsTheTopicsThatAPatternMatches(t *testing.T) {
	t.Parallel()
	c := clitest.Embedded(t)
	for _, topic := range []string{"orders-eu", "orders-us", "old-orders-eu"} {
		c.Create(1, nil, topic)
		c.Put(topic, kgo.StringRecord(topic))
	}
	wantValues(c, "consume -e --pattern orders-.*", "orders-eu orders-us")
}

const everyToken = `%t %p %o %T [%k] %K [%s] %S %R %h 100%%\t\x41\n`

func TestConsumePrintsInAFormat(t *testing.T) {
	f := newConsumeFixture(t, awkwardRecords()[:3]...)
	f.wantOutput("in 0 0 7 [] -1 [] -1 \xff\xff\xff\xff h=NULL 100%\tA\n"+
		"in 0 1 7 [] 0 [] 0 \x00\x00\x00\x00 h= 100%\tA\n"+
		"in 0 2 7 [null] 4 [null] 4 \x00\x00\x00\x04 h=null 100%\tA\n", "-e", "-f", everyToken)
	f.wantOutput("NULL=NULL;=;", "-c", "2", "-Z", "-f", "%k=%s;")
}

func TestConsumeExecTakesBatchesAsLinesOfJSON(t *testing.T) {
	f := newConsumeFixture(t, numberedRecords(5, 1)...)
	f.wantOutput("2 2\n2 2\n1 1\n", "-e", "--batch", "2", "--exec", `echo $EVENKEEL_RECORDS $(grep -c '"key":"k0"')`)
}

func TestConsumeExecCanSayThatItIsNotTheRecordsFault(t *testing.T) {
	for _, status := range []string{"69", "75"} {
		t.Run(status, func(t *testing.T) {
			f := newConsumeFixture(t, pairRecords("a:1")...)
			f.wantOutput("1", "-e", "--attempts", "1", "--exec", "cd '"+t.TempDir()+"'; [ -e failed ] || { touch failed; exit "+status+"; }; cat")
		})
	}
}

func TestConsumeExecTakesGeneralFailureForAnOutage(t *testing.T) {
	f := newConsumeFixture(t, numberedRecords(40, 20)...)
	args := []string{"-e", "--dead-letter", "dead", "--exec", "exit 1"}
	f.consume(append(args, "--outage-timeout", "300ms")...).WantStatus(1).WantStderr("outage", "exit status 1")
	if dead := f.deadLetters(); dead != "" {
		t.Errorf("dead-lettered %s", dead)
	}
	f.consume(append(args, "--blame-records", "--attempts", "1")...).WantStatus(0).WantStderr("40 of them dead-lettered")
}

func TestConsumeRefusesFlagsThatContradictEachOther(t *testing.T) {
	for args, want := range map[string]string{
		"-p 0 -g g":                           "-p does not go with -g",
		"-p x":                                "partitions from 0 up",
		"-o s@yesterday":                      "with its zone",
		"-o e@1h --stop-offset 5":             "one place to stop",
		"-f %z":                               "%z is unknown",
		"-f %s --json":                        "do not go with",
		"--pattern (":                         "missing closing",
		"-t ^orders":                          "--pattern",
		"--batch 5":                           "needs --exec or --post",
		"--exec true --batch-wait 1s":         "needs --batch",
		"--exec true --order header:":         "must be key",
		"--exec true --post http://localhost": "does not go with",
		"--post localhost:8080":               "must be a URL",
		"--post=":                             "cannot be empty",
		"--post http://localhost --post-ca x": "https address",
	} {
		clitest.Run(t, "", strings.Fields("consume -b localhost:1 -t in "+args)...).WantStatus(2).WantStderr(want)
	}
}
