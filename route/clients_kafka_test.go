//go:build kafka

package route_test

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/keeltest"
	"github.com/evenkeel/evenkeel/route"
)

func run(t *testing.T, stdin io.Reader, name string, args ...string) []string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Stdin, cmd.Stderr = stdin, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", name, err, &stderr)
	}
	return strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
}

// textKeys returns 10,000 strings with characters of every UTF-8 length.
func textKeys() [][]byte {
	rng := seeded(1)
	keys := [][]byte{{}, []byte("polygenelubricants"), []byte("\uFFFD")}
	for range 10_000 {
		runes := make([]rune, 1+rng.IntN(30))
		for i := range runes {
			runes[i] = rng.Int32N([]int32{0x80, 0x800, 0x10000, 0x110000}[rng.IntN(4)])
		}
		keys = append(keys, []byte(string(runes)))
	}
	return keys
}

func TestPlacementMatchesJava(t *testing.T) {
	classpath, err := kafkatest.Classpath(kafkatest.DefaultVersion)
	if err != nil {
		t.Fatal(err)
	}
	for hash, keys := range map[route.Hash][][]byte{route.Murmur2: binaryKeys(), route.JavaString: textKeys()} {
		var in bytes.Buffer
		for _, key := range keys {
			fmt.Fprintln(&in, hex.EncodeToString(key))
		}
		lines := run(t, &in, "java", "-cp", classpath, "testdata/Place.java", hash.String(), "12", "1999")
		if len(lines) != len(keys) {
			t.Fatalf("Java placed %d keys of %d", len(lines), len(keys))
		}
		for i, key := range keys {
			if got := fmt.Sprint([]int32{hash.Partition(key, 12), hash.Partition(key, 1999)}); got != lines[i] {
				t.Fatalf("%v of %x: got %s, Java %s", hash, key, got, lines[i])
			}
		}
	}
}

func TestPlacementMatchesLibrdkafka(t *testing.T) {
	keys := binaryKeys()
	for partitioner, hash := range map[string]route.Hash{
		"consistent_random": route.CRC32, // the default
		"consistent":        route.CRC32,
		"murmur2_random":    route.Murmur2,
		"fnv1a_random":      route.FNV1a,
	} {
		t.Run(partitioner, func(t *testing.T) {
			broker := keeltest.New(t, keeltest.Config{Brokers: 1, Topics: map[string]int32{"t": 12}}).Addrs()[0]
			const afterKey, afterRecord = "<end-of-key>", "<end-of-record>"
			var in bytes.Buffer
			for i, key := range keys {
				fmt.Fprintf(&in, "%s%s%d%s", key, afterKey, i, afterRecord)
			}
			run(t, &in, "kcat", "-P", "-b", broker, "-t", "t", "-K", afterKey, "-D", afterRecord, "-X", "partitioner="+partitioner)
			lines := run(t, nil, "kcat", "-C", "-b", broker, "-t", "t", "-c", fmt.Sprint(len(keys)), "-e", "-f", `%s %K %p\n`)
			if len(lines) != len(keys) {
				t.Fatalf("read %d records of %d", len(lines), len(keys))
			}
			for _, line := range lines {
				var i, length int
				var theirs int32
				if _, err := fmt.Sscan(line, &i, &length, &theirs); err != nil || length != len(keys[i]) {
					t.Fatalf("record %q is not what was sent: %v", line, err)
				}
				homeless := length == 0 && partitioner == "consistent_random"
				if ours := hash.Partition(keys[i], 12); ours != theirs && !homeless {
					t.Fatalf("key %x: got %d, librdkafka %d", keys[i], ours, theirs)
				}
			}
		})
	}
}
