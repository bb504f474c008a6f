//go:build kafka

package sidecartest

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

var began = time.Now().Add(-time.Hour)

// varied makes records from number first on, with every kind of null and empty.
// The values of noisy ones do not compress.
func varied(first, count, size int, noisy bool) (records []*kgo.Record) {
	for n := first; n < first+count; n++ {
		r := &kgo.Record{
			Key: fmt.Append(nil, "key-", n%23), Value: fmt.Appendf(nil, "%0*d", size, n), Timestamp: began.Add(time.Duration(n) * time.Millisecond),
			Headers: []kgo.RecordHeader{{Key: "n", Value: fmt.Append(nil, n)}},
		}
		if noisy {
			_, _ = rand.NewChaCha8([32]byte{byte(n), byte(n >> 8)}).Read(r.Value)
		}
		switch n % 20 {
		case 1:
			r.Value = nil
		case 2:
			r.Value = []byte{}
		case 3:
			r.Headers = append(r.Headers, kgo.RecordHeader{Key: "null"}, kgo.RecordHeader{Key: "empty", Value: []byte{}})
		case 4:
			r.Key = nil
		}
		records = append(records, r)
	}
	return records
}

// contents gives each key's records in order, with their partition. Records without a key have neither.
func contents(t *testing.T, c client, topic string) (byKey map[string][]string, byPlace map[answer]*kgo.Record) {
	byKey, byPlace = map[string][]string{}, map[answer]*kgo.Record{}
	read(t, topic, func(r *kgo.Record) {
		text := fmt.Sprintf("%#v %#v", r.Headers, r.Value)
		if c.name != kcat.name { // which takes its times from the clock
			text = fmt.Sprint(r.Timestamp.UnixMilli(), text)
		}
		if r.Key != nil {
			text = fmt.Sprint(r.Partition, " ", text)
		}
		byKey[string(r.Key)] = append(byKey[string(r.Key)], text)
		byPlace[answer{partition: r.Partition, offset: r.Offset}] = r
	})
	slices.Sort(byKey[""])
	return byKey, byPlace
}

// wantSame compares what a run stored with the direct topic, and checks each offset that its client gave.
func wantSame(t *testing.T, c client, r *run, topic, direct string) {
	t.Helper()
	got, byPlace := contents(t, c, topic)
	want, directPlaces := contents(t, c, direct)
	if len(byPlace) != len(r.sent) || len(directPlaces) != len(r.sent) {
		t.Fatalf("of %d records, %d were stored through the sidecar and %d directly", len(r.sent), len(byPlace), len(directPlaces))
	}
	for _, key := range slices.Sorted(maps.Keys(want)) {
		for i, text := range want[key] {
			if i >= len(got[key]) || got[key][i] != text {
				t.Fatalf("record %d of key %q differs:\nthrough the sidecar: %.150s\ndirectly: %.150s", i, key, got[key][min(i, len(got[key])):], text)
			}
		}
	}
	for number, a := range r.answers {
		if stored := byPlace[a]; a.offset >= 0 && (stored == nil || !bytes.Equal(stored.Headers[0].Value, r.sent[number].Headers[0].Value)) {
			t.Fatalf("record %d is not at %+v, where its client said", number, a)
		}
	}
}

func sendAll(t testing.TB, c client, o options, records []*kgo.Record) (*run, error) {
	r := c.start(t, o)
	r.send(records...)
	return r, r.end()
}

func TestEveryCodecOfEveryClient(t *testing.T) {
	for _, c := range clients() {
		t.Run(c.name, func(t *testing.T) {
			direct, whole, routed := newTopic(t, 1, nil), newTopic(t, 1, nil), newTopic(t, 1, nil)
			s := startSidecar(t, "--spread", routed+"=released")
			all := map[string]*run{direct: {}, whole: {answers: map[int]answer{}}, routed: {answers: map[int]answer{}}}
			for i, codec := range c.codecs {
				var sending errgroup.Group
				for topic, total := range all {
					o := options{brokers: []string{s.address}, topic: topic, codec: codec, idempotent: c.idempotence[0]}
					if topic == direct {
						o.brokers, total.answers = cluster.DirectAddrs(), map[int]answer{}
					}
					r := c.start(t, o)
					r.send(varied(i*600, 600, 300, false)...)
					sending.Go(func() error {
						err := r.end()
						for number, a := range r.answers {
							total.answers[len(total.sent)+number] = a
						}
						total.sent = append(total.sent, r.sent...)
						return err
					})
				}
				if err := sending.Wait(); err != nil {
					t.Fatalf("%s: %v", codec, err)
				}
			}
			wantSame(t, c, all[whole], whole, direct)
			wantSame(t, c, all[routed], routed, direct)
			must(t, s.stop())
		})
	}
}

// actor is a client with a sidecar and a topic of its own.
type actor struct {
	client
	*run
	sidecar *sidecar
	options options
}

// TestEveryClientThroughARefusalAndARestart fills each client's spool during an outage of the whole cluster.
func TestEveryClientThroughARefusalAndARestart(t *testing.T) {
	var actors []actor
	for _, c := range clients() {
		for i, idempotent := range c.idempotence {
			if i == 0 || kafkatest.Full() {
				s := startSidecar(t, "--spool", t.TempDir(), "--spool-size", "1MiB")
				o := options{brokers: []string{s.address}, topic: newTopic(t, 3, nil), codec: "none", idempotent: idempotent}
				actors = append(actors, actor{c, c.start(t, o), s, o})
			}
		}
	}
	// until keeps every client sending until the condition holds for all of them.
	until := func(what string, count, size int, condition func(actor) bool) {
		done := map[*run]bool{}
		waitUntil(t, what, func() bool {
			all := true
			for _, a := range actors {
				if done[a.run] = done[a.run] || condition(a); !done[a.run] {
					a.send(varied(len(a.sent), count, size, true)...)
					all = false
				}
			}
			return all
		})
	}
	until("records are stored", 6, 100, func(a actor) bool { return a.sidecar.batches("stored") > 20 })
	for id := range int32(3) {
		cluster.Refuse(id)
	}
	t.Cleanup(heal)
	until("records are spooled", 6, 100, func(a actor) bool { return a.sidecar.batches("spooled") > 20 })
	until("the spool is full", 20, 2000, func(a actor) bool { return a.sidecar.batches("retry") > 0 })
	time.Sleep(time.Second) // for some retries that are refused too
	heal()
	for _, a := range actors {
		a.sidecar.waitUntilDrained()
	}

	var restarting errgroup.Group
	restarted := make(chan error, 1)
	for _, a := range actors {
		restarting.Go(func() error {
			time.Sleep(300 * time.Millisecond)
			if err := a.sidecar.stop(); err != nil {
				return err
			}
			return a.sidecar.start()
		})
	}
	go func() { restarted <- restarting.Wait() }()
	until("the sidecars have restarted", 20, 100, func(actor) bool { return len(restarted) > 0 })
	must(t, <-restarted)

	for _, a := range actors {
		t.Run(fmt.Sprintf("%s, idempotent %t", a.name, a.options.idempotent), func(t *testing.T) {
			a.send(varied(len(a.sent), 100, 100, true)...)
			must(t, a.end())
			a.sidecar.waitUntilDrained()
			direct := a.options
			direct.brokers, direct.topic = cluster.DirectAddrs(), newTopic(t, 1, nil)
			_, err := sendAll(t, a.client, direct, a.sent)
			must(t, err)
			wantSame(t, a.client, a.run, a.options.topic, direct.topic)
		})
	}
}
