package consume

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/intake"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/keeltest"
)

// consumeFixture is a cluster with the topics "in" and "dead", of one partition.
type consumeFixture struct {
	*testing.T
	broker string
	client *kgo.Client
}

func newConsumeFixture(t *testing.T, records ...*kgo.Record) consumeFixture {
	t.Parallel()
	cluster := keeltest.New(t, keeltest.Config{Brokers: 1, Topics: map[string]int32{"in": 1, "dead": 1}})
	client, err := cluster.Client(kgo.DefaultProduceTopic("in"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
		t.Fatal(err)
	}
	return consumeFixture{t, cluster.Addrs()[0], client}
}

// pairRecords reads "key:value" words.
func pairRecords(words string) (records []*kgo.Record) {
	for word := range strings.FieldsSeq(words) {
		key, value, _ := strings.Cut(word, ":")
		records = append(records, kgo.KeyStringRecord(key, value))
	}
	return records
}

// awkwardRecords have a null, empty, "null" and binary key, value and header.
func awkwardRecords() (records []*kgo.Record) {
	for _, form := range [][]byte{nil, {}, []byte("null"), {0xff, 0, 0x1b}} {
		records = append(records, &kgo.Record{Key: form, Value: form, Timestamp: time.UnixMilli(7), Headers: []kgo.RecordHeader{{Key: "h", Value: form}}})
	}
	return records
}

func (f consumeFixture) args(args ...string) []string {
	return append([]string{"consume", "-b", f.broker, "-t", "in"}, args...)
}

func (f consumeFixture) consume(args ...string) clitest.Result {
	return clitest.Run(f, "", f.args(args...)...)
}

func (f consumeFixture) wantOutput(want string, args ...string) clitest.Result {
	f.Helper()
	result := f.consume(args...).WantStatus(0)
	if result.Stdout != want {
		f.Errorf("%q printed %q, want %q", args, result.Stdout, want)
	}
	return result
}

func (f consumeFixture) deadLetters() string {
	return clitest.Run(f, "", "consume", "-b", f.broker, "-t", "dead", "-e", "--json").WantStatus(0).Stdout
}

func (f consumeFixture) wantCommitted(want int64) {
	f.Helper()
	offsets, _ := kadm.NewClient(f.client).FetchOffsets(f.Context(), "g") // a group that does not exist has none
	if got, _ := offsets.Lookup("in", 0); max(got.At, 0) != want {
		f.Errorf("committed %d, want %d", got.At, want)
	}
}

func TestConsumePrintsBytesUnchanged(t *testing.T) {
	f := newConsumeFixture(t, awkwardRecords()...)
	f.wantOutput("\n\nnull\n\xff\x00\x1b\n", "-e").WantStderr("consumed 4 records")
	f.wantOutput("NULL\tNULL\n\t\nnull\tnull\n", "-c", "3", "-Z", "-K", `\t`)
	f.wantOutput("", "-e", "-o", "end")

	var want strings.Builder
	for i, form := range []string{`null`, `""`, `"null"`, `{"base64":"/wAb"}`} {
		fmt.Fprintf(&want, `{"topic":"in","partition":0,"offset":%d,"timestamp":7,"key":%s,"value":%[2]s,"headers":[{"key":"h","value":%[2]s}]}`+"\n", i, form)
	}
	f.wantOutput(want.String(), "-e", "--json")
}

func TestConsumeKeepsRecordsFromActingOnATerminal(t *testing.T) {
	hostile := []byte("\x1b]0;x\a\r\u009b\xff")
	const want = `\x1b]0;x\a\r\u009b\xff`
	if got := (textFormat{delimiter: ":", terminal: true}).append(nil, evenkeel.Message{Key: hostile, Value: hostile}); string(got) != want+":"+want+"\n" {
		t.Errorf("printed %q", got)
	}
	var screen strings.Builder
	command := newRecordCommand(`cat; printf '\t.\n'`, false, 0, intake.NewOutput(io.Discard, false), io.Discard)
	command.stdout = heldOutput{to: &screen, terminal: true}
	if err := command.run(t.Context(), evenkeel.Message{Value: hostile}); err != nil || screen.String() != want+"\t.\n" {
		t.Errorf("the command printed %q, %v", screen.String(), err)
	}
}

func TestConsumeGoesOnWhereItsGroupStopped(t *testing.T) {
	f := newConsumeFixture(t, pairRecords("a:1 b:2 a:3")...)
	f.wantOutput("1\n2\n", "-g", "g", "-c", "2")
	f.wantOutput("3\n", "-X", "group.id=g", "-e")
	f.wantOutput("", "-g", "g", "-e")
}

func TestConsumeDoesNotJoinTheGroupOfAPropertiesFile(t *testing.T) {
	f := newConsumeFixture(t, pairRecords("a:1")...)
	f.wantOutput("1\n", "-e", "-F", clitest.TempFile(t, "service.properties", "group.id=g\ngroup.instance.id=i\n")).WantStderr("only -g joins a group")
	f.wantCommitted(0)
}

func TestConsumeCommitsNothingThatItCouldNotPrint(t *testing.T) {
	f := newConsumeFixture(t, pairRecords("a:1 b:2")...)
	for _, args := range [][]string{{"-g", "g", "-e"}, {"-g", "g"}, {"-e"}, {"-g", "g", "--exec", "cat", "--dead-letter", "dead"}} {
		reader, stdout := io.Pipe()
		reader.CloseWithError(errors.New("disk full"))
		var stderr strings.Builder
		status := clitest.RunStreams(t.Context(), f.args(append(args, "-X", "auto.commit.interval.ms=20")...), nil, stdout, &stderr)
		clitest.Result{T: t, Status: status, Stderr: stderr.String()}.WantStatus(1).WantStderr("writing the output: disk full")
		f.wantCommitted(0)
	}
	if dead := f.deadLetters(); dead != "" {
		t.Errorf("dead-lettered %s", dead)
	}
}

func TestConsumeFollowsATopicAndCommitsOnASignal(t *testing.T) {
	f := newConsumeFixture(t, pairRecords("a:1")...)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	reader, stdout := io.Pipe()
	status := make(chan int)
	go func() {
		code := clitest.RunStreams(ctx, f.args("-g", "g", "-X", "auto.commit.interval.ms=3600000"), nil, stdout, io.Discard)
		stdout.Close()
		status <- code
	}()
	line, _ := bufio.NewReader(reader).ReadString('\n')
	interrupt()
	if code := <-status; code != 0 || line != "1\n" {
		t.Errorf("status %d after %q", code, line)
	}
	f.wantCommitted(1)
}

func TestConsumeExecGetsTheRecordAsData(t *testing.T) {
	hostile := kgo.KeyStringRecord(`$(exit 9)"'; exit 9`, "`exit 9`")
	hostile.Timestamp = time.UnixMilli(7)
	f := newConsumeFixture(t, append(awkwardRecords(), hostile)...)
	f.wantOutput("in 0 0 7 1 unset unset 1 \n"+
		"in 0 1 7 1   unset \n"+
		"in 0 2 7 1 null bnVsbA== unset null\n"+
		"in 0 3 7 1 unset /wAb unset \xff\x00\x1b\n"+
		"in 0 4 7 1 $(exit 9)\"'; exit 9 JChleGl0IDkpIic7IGV4aXQgOQ== unset `exit 9`\n",
		"-e", "--order", "partition", "--exec", `printf '%s ' $EVENKEEL_TOPIC $EVENKEEL_PARTITION $EVENKEEL_OFFSET $EVENKEEL_TIME $EVENKEEL_ATTEMPT \
		"${EVENKEEL_KEY-unset}" "${EVENKEEL_KEY_BASE64-unset}" "${EVENKEEL_TOMBSTONE-unset}"; cat; echo`)
	f.consume("-c", "1", "--json", "--exec", "cat").WantStdout(`"headers":[{"key":"h","value":null}]`)
}

func TestConsumeExecRunsKeysTogetherAndKeepsTheirOutputApart(t *testing.T) {
	f := newConsumeFixture(t, pairRecords("a:1 b:1 a:2 b:2")...)
	// Each first record waits for the other key's, which only concurrency allows.
	script := `cd '` + t.TempDir() + `'; printf $EVENKEEL_KEY; touch $EVENKEEL_KEY; until [ -e a -a -e b ]; do sleep 0.01; done; cat; echo`
	lines := strings.Fields(f.consume("-e", "--timeout", "30s", "--attempts", "1", "--exec", script).WantStatus(0).Stdout)
	slices.SortStableFunc(lines, func(x, y string) int { return int(x[0]) - int(y[0]) })
	if want := []string{"a1", "a2", "b1", "b2"}; !slices.Equal(lines, want) {
		t.Errorf("got %q, want %q", lines, want)
	}
}

func TestConsumeExecPassesLargeValuesThrough(t *testing.T) {
	value := strings.Repeat("x", 900_000)
	f := newConsumeFixture(t, kgo.StringRecord(value))
	f.wantOutput("", "-e", "--exec", "true") // leaves its stdin unread
	if got := f.consume("-e", "--exec", "v=$(cat); echo $v; echo $v$v").Stdout; got != value+"\n"+value+value+"\n" {
		t.Errorf("printed %d bytes", len(got))
	}
}

func TestConsumeExecStatusDecidesTheRecordsFate(t *testing.T) {
	f := newConsumeFixture(t, pairRecords("a:0 b:3 c:65 d:0")...)
	args := []string{"-g", "g", "-e", "--order", "partition", "--attempts", "2", "--backoff", "1ms"}
	f.consume(append(args, "--exec", "exit $(cat)")...).WantStatus(1).WantStderr("offset 1 failed on attempt 2: exit status 3", "--dead-letter")
	f.wantCommitted(1)

	args = append(args, "--dead-letter", "dead", "--exec")
	f.consume(append(args, "/no/such/program")...).WantStatus(1).WantStderr("cannot run the command: exit status 127")
	f.wantCommitted(1)

	f.consume(append(args, "exit $(cat)")...).WantStatus(0).WantStderr("consumed 3 records, 2 of them dead-lettered, with 1 repeated attempt")
	f.wantCommitted(4)
	if dead := f.deadLetters(); strings.Count(dead, "\n") != 2 || !strings.Contains(dead, `-attempts","value":"1"},{"key":"evenkeel-dead-letter-error","value":"exit status 65"`) {
		t.Errorf("dead letters: %s", dead)
	}
}

func TestConsumeExecDeadLettersKeepNullAndEmptyApart(t *testing.T) {
	f := newConsumeFixture(t, awkwardRecords()...)
	f.consume("-e", "--order", "partition", "--dead-letter", "dead", "--exec", "exit 65").WantStatus(0)
	var got []string
	for line := range strings.Lines(f.deadLetters()) {
		var r struct {
			Key, Value json.RawMessage
			Headers    []struct{ Value json.RawMessage }
		}
		clitest.Result{T: t, Stdout: line}.Decode(&r)
		got = append(got, fmt.Sprintf("%s %s %s", r.Key, r.Value, r.Headers[0].Value))
	}
	const binary = `{"base64":"/wAb"}`
	if want := []string{"null null null", `"" "" ""`, `"null" "null" "null"`, binary + " " + binary + " " + binary}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestConsumeExecTimeoutKillsTheCommandsChildren(t *testing.T) {
	f := newConsumeFixture(t, pairRecords("a:1")...)
	const script = `[ $EVENKEEL_ATTEMPT = 1 ] && { (sleep 20; echo survived) & wait; }; cat`
	result := f.consume("-e", "--timeout", "1s", "--backoff", "1ms", "--exec", script).WantStatus(0).WantStdout("1").WantStderr("took more than 1s")
	if strings.Contains(result.Stdout, "survived") {
		t.Error("a child outlived the timeout")
	}
}

// pager takes an hour over each write.
type pager struct{ strings.Builder }

func (p *pager) Write(text []byte) (int, error) {
	time.Sleep(time.Hour)
	return p.Builder.Write(text)
}

func TestConsumeExecDoesNotTimeTheReaderOfItsOutput(t *testing.T) {
	// The longer output reaches the reader before the command counts as ended.
	for _, value := range []string{"v", strings.Repeat("v", heldOutputBytes)} {
		synctest.Test(t, func(t *testing.T) {
			var stdout pager
			command := newRecordCommand("cat", false, time.Second, intake.NewOutput(io.Discard, false), io.Discard)
			command.stdout = heldOutput{to: &stdout}
			if err := command.run(t.Context(), evenkeel.Message{Value: []byte(value)}); err != nil || stdout.String() != value {
				t.Errorf("printed %d of %d bytes, %v", stdout.Len(), len(value), err)
			}
		})
	}
}

func TestConsumeExecPrintsTheOutputOfTheCommandThatStoppedIt(t *testing.T) {
	f := newConsumeFixture(t, pairRecords("a:1")...)
	for range 2 { // the second time there is nothing to commit
		f.consume("-g", "g", "--exec", "echo why; exit 65").WantStatus(1).WantStdout("why")
	}
}

func TestConsumeSaysWhyItCannotRead(t *testing.T) {
	f := newConsumeFixture(t, pairRecords("a:1")...)
	f.consume("-t", "typo", "-e").WantStatus(1).WantStderr(`topic "typo" does not exist`)
	for args, want := range map[string]string{
		"--group= -e":                  "--group cannot be empty",
		"--exec= -e":                   "--exec cannot be empty",
		"-c 0":                         "-c is 0",
		"-K : --json":                  "do not go with",
		"--dead-letter dead":           "needs --exec",
		"--exec true --dead-letter in": "being read",
		"--concurrency 0":              "must be 1 to",
		"-o soon":                      "beginning or end",
		"-X session.timeout.ms=soon":   "session.timeout.ms: want",
	} {
		f.consume(strings.Fields(args)...).WantStatus(2).WantStderr(want)
	}

	dead := keeltest.New(t, keeltest.Config{Brokers: 1})
	dead.Kill(0)
	clitest.Run(t, "", "consume", "-b", dead.Addrs()[0], "-t", "in").WantStatus(1).WantStderr("cannot connect to " + dead.Addrs()[0])
}
