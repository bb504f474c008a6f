//go:build kafka

package evenkeel_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

// interopCodecs are in the order of their numbers on the wire. Each has the partition of that number.
var interopCodecs = []struct {
	name string
	ours evenkeel.Compression
}{
	{"none", evenkeel.CompressionNone}, {"gzip", evenkeel.CompressionGzip}, {"snappy", evenkeel.CompressionSnappy},
	{"lz4", evenkeel.CompressionLZ4}, {"zstd", evenkeel.CompressionZstd},
}

const consoleNull = "<null>"

// interopRecords mixes null, empty and other keys, values and header values.
// The long value spans several blocks of snappy and of LZ4.
func interopRecords() (records []evenkeel.Record) {
	forms := [][]byte{nil, {}, []byte("null"), []byte("größe 大小")}
	for i := range 64 {
		records = append(records, evenkeel.Record{
			Key: forms[i%4], Value: forms[i/4%4],
			Headers: []evenkeel.Header{{Key: "h", Value: forms[i/16]}, {Key: "h", Value: []byte("again")}},
		})
	}
	records[15].Value = bytes.Repeat([]byte("evenkeel "), 30_000)
	return records
}

// consoleLine is a record as Java's console producer reads it, and its consumer prints it.
func consoleLine(r evenkeel.Record) string {
	text := func(b []byte) string {
		if b == nil {
			return consoleNull
		}
		return string(b)
	}
	var headers []string
	for _, h := range r.Headers {
		headers = append(headers, h.Key+":"+text(h.Value))
	}
	return strings.Join(headers, ",") + "\t" + text(r.Key) + "\t" + text(r.Value)
}

func consoleLines(records []evenkeel.Record) (lines []string) {
	for _, r := range records {
		lines = append(lines, consoleLine(r))
	}
	return lines
}

func mustMatchLines(t *testing.T, what string, got, want []string) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s, record %d: got %.100q, want %.100q", what, i, got[i], want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s: %d records, want %d", what, len(got), len(want))
	}
}

// interop is one real broker, and the other clients' programs.
type interop struct {
	*kafkatest.Cluster
	classpath string
}

func runPeer(t *testing.T, stdin []string, name string, args ...string) []string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(within(t, 2*time.Minute), name, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(strings.Join(stdin, "\n")+"\n"), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, &stderr)
	}
	return strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
}

func (k interop) java(t *testing.T, stdin []string, class string, args ...string) []string {
	t.Helper()
	return runPeer(t, stdin, "java", append([]string{
		"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Dfile.encoding=UTF-8", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
		"-cp", k.classpath, "org.apache.kafka.tools." + class, "--bootstrap-server", k.Addrs()[0],
	}, args...)...)
}

func (k interop) kcat(t *testing.T, stdin []string, args ...string) []string {
	t.Helper()
	return runPeer(t, stdin, "kcat", append([]string{"-b", k.Addrs()[0]}, args...)...)
}

// mustBeCompressed sees that the long value is stored under the codec, since a client may decline to compress.
func (k interop) mustBeCompressed(t *testing.T, topic string, codec int) {
	t.Helper()
	found := false
	mustSucceed(t, logcheck.Read(t.Context(), []kgo.Opt{kgo.SeedBrokers(k.Addrs()...)}, topic, func(r *kgo.Record) {
		found = found || len(r.Value) > 1000 && int(r.Attrs.CompressionType()) == codec
	}))
	if !found {
		t.Errorf("%s has no batch under %s", topic, interopCodecs[codec].name)
	}
}

func (k interop) mustConsume(t *testing.T, topic string, want []evenkeel.Record) {
	t.Helper()
	var got []string
	config := evenkeel.ConsumerConfig{Brokers: k.Addrs(), Topics: []string{topic}, StopAtEnd: true, PartitionOrder: true}
	mustSucceed(t, evenkeel.Consume(within(t, time.Minute), config, func(_ context.Context, m evenkeel.Message) error {
		got = append(got, consoleLine(evenkeel.Record{Key: m.Key, Value: m.Value, Headers: m.Headers}))
		return nil
	}))
	mustMatchLines(t, topic, got, consoleLines(want))
}

func TestKafkaInteroperatesWithJavaAndKcat(t *testing.T) {
	classpath, err := kafkatest.Classpath(kafkatest.DefaultVersion)
	mustSucceed(t, err)
	k := interop{kafkatest.New(t, kafkatest.Config{Brokers: 1}), classpath}

	mustSucceed(t, k.CreateTopic("ours", int32(len(interopCodecs)), 1, nil))
	var written []string // as Java prints them
	for partition, codec := range interopCodecs {
		p := startProducer(t, evenkeel.ProducerConfig{Brokers: k.Addrs(), Compression: codec.ours})
		for i, r := range interopRecords() {
			r.Topic, r.Partition, r.Time = "ours", evenkeel.To(int32(partition)), time.Now().Add(time.Duration(i%3-3)*time.Minute)
			mustSucceed(t, p.Send(t.Context(), r))
			written = append(written, fmt.Sprintf("CreateTime:%d\tPartition:%d\t%s", r.Time.UnixMilli(), partition, consoleLine(r)))
		}
		mustSucceed(t, p.Close(t.Context()))
		k.mustBeCompressed(t, "ours", partition)
	}
	byPartition := func(lines []string) []string {
		slices.SortStableFunc(lines, func(a, b string) int {
			return cmp.Compare(strings.Split(a+"\t", "\t")[1], strings.Split(b+"\t", "\t")[1])
		})
		return lines
	}

	t.Run("Java reads ours", func(t *testing.T) {
		args := []string{"--topic", "ours", "--from-beginning", "--max-messages", fmt.Sprint(len(written)), "--formatter-property", "null.literal=" + consoleNull}
		for _, field := range []string{"timestamp", "partition", "headers", "key"} {
			args = append(args, "--formatter-property", "print."+field+"=true")
		}
		lines := k.java(t, nil, "consumer.ConsoleConsumer", args...)
		lines = slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, "\t") }) // its notices
		mustMatchLines(t, "Java", byPartition(lines), written)
	})
	t.Run("kcat reads ours", func(t *testing.T) {
		var lines []string
		for _, line := range k.kcat(t, nil, "-C", "-t", "ours", "-e", "-J", "-X", "check.crcs=true") {
			lines = append(lines, kcatAsConsole(t, line))
		}
		mustMatchLines(t, "kcat", byPartition(lines), written)
	})
	for number, codec := range interopCodecs {
		t.Run("we read Java's "+codec.name, func(t *testing.T) {
			topic := "java-" + codec.name
			mustSucceed(t, k.CreateTopic(topic, 1, 1, nil))
			k.java(t, consoleLines(interopRecords()), "ConsoleProducer", "--topic", topic, "--compression-codec", codec.name,
				"--reader-property", "parse.key=true", "--reader-property", "parse.headers=true", "--reader-property", "null.marker="+consoleNull)
			k.mustBeCompressed(t, topic, number)
			k.mustConsume(t, topic, interopRecords())
		})
		t.Run("we read kcat's "+codec.name, func(t *testing.T) {
			topic := "kcat-" + codec.name
			mustSucceed(t, k.CreateTopic(topic, 1, 1, nil))
			// kcat gives every record the same headers, and -Z makes all that is empty null.
			long := interopRecords()[15]
			headers := []evenkeel.Header{{Key: "null"}, {Key: "empty", Value: []byte{}}, {Key: "h", Value: long.Key}}
			k.kcat(t, []string{string(long.Key) + ":" + string(long.Value), "tombstone:", ":keyless"},
				"-P", "-t", topic, "-z", codec.name, "-K:", "-Z", "-H", "null", "-H", "empty=", "-H", "h="+string(long.Key))
			k.mustBeCompressed(t, topic, number)
			k.mustConsume(t, topic, []evenkeel.Record{
				{Key: long.Key, Value: long.Value, Headers: headers}, {Key: []byte("tombstone"), Headers: headers}, {Value: []byte("keyless"), Headers: headers},
			})
		})
	}
}

// kcatAsConsole turns a line of kcat -J into what Java's console consumer prints.
func kcatAsConsole(t *testing.T, line string) string {
	var m struct {
		TS, Partition int64
		Key, Payload  *string
		Headers       []*string // names and values in turn
	}
	mustSucceed(t, json.Unmarshal([]byte(line), &m))
	raw := func(s *string) []byte {
		if s == nil {
			return nil
		}
		return []byte(*s)
	}
	r := evenkeel.Record{Key: raw(m.Key), Value: raw(m.Payload)}
	for pair := range slices.Chunk(m.Headers, 2) {
		r.Headers = append(r.Headers, evenkeel.Header{Key: *pair[0], Value: raw(pair[1])})
	}
	return fmt.Sprintf("CreateTime:%d\tPartition:%d\t%s", m.TS, m.Partition, consoleLine(r))
}
