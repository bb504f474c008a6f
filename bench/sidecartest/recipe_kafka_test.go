//go:build kafka

package sidecartest

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

// recipe returns a part of the manual's recipe for a hot key.
func recipe(t *testing.T, pattern string) string {
	text, err := os.ReadFile("../../docs/recipes.md")
	must(t, err)
	found := regexp.MustCompile(pattern).FindSubmatch(text)
	if found == nil {
		t.Fatalf("the recipes have nothing like %s", pattern)
	}
	return string(found[1])
}

func TestTheRecipeForAHotKey(t *testing.T) {
	const records = 20_000
	producers := map[string]func(*testing.T, *strings.Replacer, string){
		"java": func(t *testing.T, local *strings.Replacer, topic string) {
			properties := strings.Fields(local.Replace(recipe(t, "(?s)```properties\n(.*?)```")))
			r := java.start(t, options{topic: topic, codec: "none", idempotent: true, properties: properties})
			for n := range records {
				key := []string{fmt.Sprint("page-", n), "home"}[n%2]
				r.send(&kgo.Record{Key: []byte(key), Value: []byte("clicked"), Timestamp: time.Now()})
			}
			must(t, r.end())
		},
	}
	if kafkatest.Full() {
		producers["python"] = func(t *testing.T, local *strings.Replacer, _ string) {
			must(t, command(pythonArgv("")(t)[0], "-c", local.Replace(recipe(t, "(?s)```python\n(.*?)```"))))
		}
	}
	for name, produce := range producers {
		for _, rehearse := range []bool{true, false} {
			t.Run(fmt.Sprint(name, " rehearsing ", rehearse), func(t *testing.T) {
				topic := newTopic(t, 3, nil)
				flags := strings.Fields(strings.ReplaceAll(recipe(t, `evenkeel sidecar .* --spool spool (.*)`), "clicks", topic))
				s := startSidecar(t, append(slices.DeleteFunc(flags, func(flag string) bool { return flag == "--rehearse" && !rehearse }), "--spool", t.TempDir())...)
				produce(t, strings.NewReplacer("127.0.0.1:9093", s.address, "clicks", topic), topic)
				s.waitUntilDrained()
				must(t, s.stop())

				stored, hot := 0, map[int32]int{}
				read(t, topic, func(r *kgo.Record) {
					if stored++; string(r.Key) == "home" {
						hot[r.Partition]++
					}
				})
				if stored != records || rehearse != (len(hot) == 1) || rehearse && !strings.Contains(s.log(), ": home") {
					t.Errorf("%d records are stored, and the hot key's partitions have %v", stored, hot)
				}
			})
		}
	}
}
