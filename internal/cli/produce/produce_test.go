package produce

import (
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/workload"
	"github.com/evenkeel/evenkeel/keeltest"
	"github.com/evenkeel/evenkeel/route"
)

func TestProduceKeepsNullEmptyAndTheWordApart(t *testing.T) {
	c := clitest.NewProduceTarget(t, 1)
	c.Produce("no key\n:\nnull:null\n\xff:\xfe\n", "-K:", "-H", "a", "-H", "b=", "-H", "c=null").
		WantStatus(0).WantStderr("Stored 4 records", "1 line with no readable key, taken as keyless: stdin line 1")
	c.Produce("gone:\n", "-K:", "-Z").WantStatus(0)
	var got [][]byte
	stored := c.Stored()
	for _, r := range stored {
		got = append(got, r.Key, r.Value)
	}
	want := [][]byte{nil, []byte("no key"), {}, {}, []byte("null"), []byte("null"), {0xff}, {0xfe}, []byte("gone"), nil}
	headers := []kgo.RecordHeader{{Key: "a"}, {Key: "b", Value: []byte{}}, {Key: "c", Value: []byte("null")}}
	if !reflect.DeepEqual(got, want) || !reflect.DeepEqual(stored[0].Headers, headers) {
		t.Errorf("stored %#v with headers %#v", got, stored[0].Headers)
	}
}

func TestProducePlacesRecordsAsAsked(t *testing.T) {
	for _, test := range []struct {
		flags []string
		line  string
		want  int32
	}{
		{nil, "k:v", route.Murmur2.Partition([]byte("k"), 12)},
		{[]string{"--hash", "fnv1a"}, "1468509572224:v", 8},
		{[]string{"-p", "5"}, "k:v", 5},
		{[]string{"--fix", "a=b=-1"}, "a=b:v", 11},
		{[]string{"--null-keys", "3"}, "v", 3},
	} {
		c := clitest.NewProduceTarget(t, 12)
		c.Produce(test.line, append(test.flags, "-K:")...).WantStatus(0)
		if got := c.Stored()[0].Partition; got != test.want {
			t.Errorf("%v sent %q to partition %d, want %d", test.flags, test.line, got, test.want)
		}
	}
}

func TestProduceSpreadsHotKeysOnlyWhenAsked(t *testing.T) {
	var log strings.Builder
	for requests, i := workload.New(1), 0; i < 100_000; i++ {
		fmt.Fprintf(&log, "%s\t\n", requests.NextKey())
	}
	imbalance := func(flags ...string) (float64, bool) {
		c := clitest.NewProduceTarget(t, 12)
		c.Produce(log.String(), append(flags, `-K\t`)...).WantStatus(0)
		loads, moved := make([]int64, 12), false
		for _, r := range c.Stored() {
			loads[r.Partition]++
			moved = moved || r.Partition != route.Murmur2.Partition(r.Key, 12)
		}
		return route.Imbalance(loads), moved
	}
	if got, moved := imbalance(); got < 2 || moved {
		t.Errorf("by default the imbalance is %.2f; keys moved: %v", got, moved)
	}
	if got, _ := imbalance("--spread", "hot"); got > 1.1 {
		t.Errorf("with --spread hot the imbalance is %.2f", got)
	}
}

func TestProduceSendsTheRestWhenOneRecordIsTooLarge(t *testing.T) {
	c := clitest.NewProduceTarget(t, 3)
	small := strings.Repeat("k:small\n", 49)
	c.Produce(small[:80]+"k:"+strings.Repeat("x", 2_000_000)+"\n"+small[80:], "-K:").
		WantStatus(1).WantStderr("Stored 49 records", "1 record refused (stdin line 11)", "it takes 20000", "1048588")
	if got := len(c.Stored()); got != 49 {
		t.Errorf("%d records are stored", got)
	}
}

func TestProduceNamesWhatIsWrongAndSendsNothing(t *testing.T) {
	c := clitest.NewProduceTarget(t, 3)
	if err := c.CreateTopic("table", 3, map[string]string{"cleanup.policy": "compact"}); err != nil {
		t.Fatal(err)
	}
	dead := keeltest.New(t, keeltest.Config{Brokers: 1})
	dead.Kill(0)
	clitest.Run(t, "v\n", "produce", "-b", dead.Addrs()[0], "-t", "out").WantStatus(1).WantStderr("cannot reach the cluster", dead.Addrs()[0])

	good, bad := clitest.TempFile(t, "good.jsonl", `{"id":1}`), clitest.TempFile(t, "bad.jsonl", `{"name":1}`)
	for _, test := range []struct {
		args   []string
		status int
		want   string
	}{
		{[]string{"-t", "table", "--spread", "hot"}, 1, "compacted"},
		{[]string{"-t", "table", "--on-stall", "reroute"}, 1, "compacted"},
		{[]string{"--key", "id", good, bad}, 1, "bad.jsonl"},
		{[]string{good, filepath.Join(t.TempDir(), "absent")}, 1, "absent"},
		{[]string{"-p", "3"}, 1, "its partitions are 0 to 2"},
		{[]string{"--null-keys", "refuse"}, 1, "null keys are refused"},
		{[]string{"--spool", good}, 1, "opening the spool"},
		{[]string{"--on-stall", "drop"}, 2, "spool, reject, wait or reroute"},
		{[]string{"--on-stall", "wait", "--spool", "dir"}, 2, "does not go with"},
		{[]string{"-p", "1", "--spread", "all"}, 2, "partition"},
		{[]string{"--rate", "0"}, 2, "above zero"},
		{[]string{"-z", "rar"}, 2, "zstd"},
	} {
		c.Produce("v\n", test.args...).WantStatus(test.status).WantStderr(test.want)
	}
	if got := len(c.Stored()); got != 0 {
		t.Errorf("%d records were sent", got)
	}
}
