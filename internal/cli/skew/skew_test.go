package skew

import (
	"context"
	"fmt"
	"hash/fnv"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/charmbracelet/x/ansi"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/skew"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/keeltest"
)

// skewedLines has 1,000 records, of which 600 have the given key.
func skewedLines(hot string) string {
	var lines strings.Builder
	for i := range 200 {
		fmt.Fprintf(&lines, "%[1]s\tv\nuser-%[2]d\tv\n%[1]s\tv\nguest-%[2]d\tv\n%[1]s\tv\n", hot, i)
	}
	return lines.String()
}

func TestSkewNamesTheHotKey(t *testing.T) {
	file := clitest.TempFile(t, "keys.txt", skewedLines("whale")+"no key\n\tempty key\n")
	clitest.Run(t, "", "skew", file, "-K", `\t`).WantStatus(term.ExitDone).
		WantStdout("Uneven", "Its busiest key, whale,", "more partitions cannot even this out", `"" (empty key)`, "1 with a null key").
		WantStderr("1 line with no readable key", "keys.txt line 1001")

	var got struct {
		Records, Unkeyed int
		Imbalance        float64
		Partitions       []struct{ Records int }
		TopKeys          []struct {
			Key     string
			Records int
		} `json:"top_keys"`
	}
	clitest.Run(t, "", "skew", "--json", "--partitions", "5", "-K", "\t", file).WantStatus(term.ExitDone).Decode(&got)
	if got.Records != 1001 || got.Unkeyed != 1 || got.Imbalance < 3 || len(got.Partitions) != 5 || got.TopKeys[0].Key != "whale" || got.TopKeys[0].Records != 600 {
		t.Errorf("got %+v", got)
	}
}

func TestSkewAsACheck(t *testing.T) {
	check := func(input, limit string) clitest.Result {
		return clitest.Run(t, input, "skew", "-K", "\t", "--max-imbalance", limit)
	}
	check(skewedLines("whale"), "8").WantStatus(term.ExitDone)
	check(skewedLines("whale"), "7").WantStatus(term.ExitFailed).WantStdout("whale").WantStderr("above the limit of 7")
	check("", "7").WantStatus(term.ExitFailed).WantStderr("no records")
	check("", "NaN").WantStatus(term.ExitUsage)
}

func TestSkewStopsWhileAPipeIsSilent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // waiting for the pipe would be a deadlock
		silent, writer := io.Pipe()
		defer writer.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		var stderr strings.Builder
		if status := clitest.RunStreams(ctx, []string{"skew", "-K", ":"}, silent, io.Discard, &stderr); status != term.ExitFailed || stderr.String() != "evenkeel: interrupted\n" {
			t.Errorf("status %d: %s", status, &stderr)
		}
	})
}

func TestSkewRefusesWrongUsage(t *testing.T) {
	log := clitest.TempFile(t, "a.log", "precious")
	for says, args := range map[string][]string{
		"has no keys":       {},
		"cannot be empty":   {"-K", ""},
		"either a topic":    {"-t", "t", log},
		"name the topic":    {"-g", "group", log},
		"--what-if":         {"-t", "t", "--partitions", "3"},
		"no brokers":        {"-t", "t"},
		"use 0 partitions":  {"--partitions", "0"},
		"use -1 partitions": {"--what-if", "-1"},
		"top 0":             {"--top", "0"},
		"unknown hash":      {"--hash", "md5"},
		"would overwrite":   {"--html", log},
	} {
		clitest.Run(t, "a b\n", append([]string{"skew"}, args...)...).WantStatus(term.ExitUsage).WantStderr(says)
	}
}

// skewOutputs runs skew for the terminal, as JSON and as a page.
func skewOutputs(t *testing.T, input string, args ...string) (text, json, page string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "skew.html")
	text = clitest.Run(t, input, append([]string{"skew", "--html", path}, args...)...).WantStatus(term.ExitDone).Stdout
	json = clitest.Run(t, input, append([]string{"skew", "--json"}, args...)...).WantStatus(term.ExitDone).Stdout
	html, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text, json, string(html)
}

func TestSkewKeepsKeysAsText(t *testing.T) {
	text, _, page := skewOutputs(t, skewedLines("a\"><script>x</script>\x1b[2J\u202e\xff"), "-K", "\t")
	if strings.ContainsAny(text+page, "\x1b\u202e") || !strings.Contains(text, `</script>\x1b[2J\u202e\xff`) {
		t.Errorf("on the terminal:\n%q", text)
	}
	if strings.Contains(page, "<script") || strings.Contains(page, `a">`) || !strings.Contains(page, "a&#34;&gt;&lt;script&gt;") || strings.Contains(page, "ZgotmplZ") {
		t.Errorf("on the page:\n%s", page)
	}
}

func TestSkewTablesFitANarrowTerminal(t *testing.T) {
	var r skew.Report
	clitest.Run(t, skewedLines("/a"+strings.Repeat("日", 90)+"/z"), "skew", "-K", "\t", "--json").WantStatus(term.ExitDone).Decode(&r)
	for _, topic := range []*skew.Topic{nil, {Group: "g"}} {
		r.Topic, r.Partitions[0].Lag = topic, new(int64(120_000_000))
		for _, table := range []skewTable{partitionsWithBars(&r, 80), topKeysTable(&r), whatIfTable(&r)} {
			for line := range strings.Lines(table.fitted(80).String()) {
				if ansi.StringWidth(line) > 80 || strings.Contains(line, "日") && !strings.Contains(line, "/z") {
					t.Errorf("got %s", line)
				}
			}
		}
	}
}

func TestSkewSuggestsAReleaseThatHelpsWithoutCuring(t *testing.T) {
	clitest.Run(t, skewedLines("whale"), "skew", "-K", "\t", "--partitions", "900", "--top", "1").WantStdout("Releasing the top ")
}

// twoHashTopic has 50 keys from a murmur2 client and from an FNV-1a client, and
// one key that was spread on purpose. It returns skew's arguments and the split keys.
func twoHashTopic(t *testing.T) (args, split []string) {
	cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"t": 12}})
	send := func(partitioner kgo.Partitioner, key func(int) string, headers ...kgo.RecordHeader) (records []*kgo.Record) {
		client, err := cluster.Client(kgo.RecordPartitioner(partitioner))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		for i := range 50 {
			records = append(records, &kgo.Record{Topic: "t", Key: []byte(key(i)), Headers: headers})
		}
		if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
			t.Fatal(err)
		}
		return records
	}
	fnv1a := func(key []byte) uint32 {
		h := fnv.New32a()
		_, _ = h.Write(key)
		return h.Sum32()
	}
	user := func(i int) string { return fmt.Sprint("secret-", i) }
	java := send(kgo.StickyKeyPartitioner(nil), user)
	for i, record := range send(kgo.StickyKeyPartitioner(kgo.SaramaCompatHasher(fnv1a)), user) {
		if record.Partition != java[i].Partition {
			split = append(split, user(i))
		}
	}
	send(kgo.RoundRobinPartitioner(), func(int) string { return "secret-spread" }, kgo.RecordHeader{Key: evenkeel.MovedHeader, Value: []byte("hot")})
	return []string{"-b", cluster.Addrs()[0], "-t", "t", "--top", "100"}, split
}

func TestSkewFindsKeysSplitByTwoHashes(t *testing.T) {
	args, want := twoHashTopic(t)
	var report skew.Report
	clitest.Run(t, "", append([]string{"skew", "--json"}, args...)...).WantStatus(term.ExitDone).Decode(&report)
	var got []string
	for _, key := range report.Topic.SplitKeys {
		got = append(got, key.Key)
		if a, b := key.Places[0].Hash, key.Places[1].Hash; a == nil || b == nil || *a == *b {
			t.Errorf("%s is put down to %v and %v", key.Key, a, b)
		}
	}
	slices.Sort(want)
	if !slices.Equal(got, want) || report.Topic.Split != len(want) || report.Topic.Moved != 50 || len(report.Topic.Hashes) != 2 {
		t.Errorf("split keys %q, want %q, in %+v", got, want, report.Topic)
	}
	clitest.Run(t, "", append([]string{"skew"}, args...)...).WantStatus(term.ExitDone).
		WantStdout("murmur2 (Java", "fnv1a (sarama)", fmt.Sprintf("Order is broken for %d keys", len(want)), "12 of them, spread")
}

func TestSkewRedactsKeysEverywhere(t *testing.T) {
	topic, _ := twoHashTopic(t)
	for _, args := range [][]string{topic, {"-K", "\t"}} {
		text, json, page := skewOutputs(t, skewedLines("secret\xff"), append(args, "--redact")...)
		for _, output := range []string{text, json, page} {
			if strings.Contains(output, "secret") || strings.Contains(output, "guest") || strings.Contains(output, "base64") || !strings.Contains(output, "key-1") {
				t.Errorf("got:\n%s", output)
			}
		}
	}
}
