package registry

import (
	"context"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/keeltest"
)

const (
	first  = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"}]}`
	second = `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"},{"name":"currency","type":"string","default":"EUR"}]}`
)

type Order struct {
	ID       int64  `avro:"id"`
	Currency string `avro:"currency"`
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestOldRecordsAreReadThroughAnOutageOfTheRegistry(t *testing.T) {
	ctx, server := t.Context(), srfake.New()
	defer server.Close()
	client, err := sr.NewClient(sr.URLs(server.URL()))
	must(t, err)
	old, err := New(ctx, client, "orders", first)
	must(t, err)
	codec, err := New(ctx, client, "orders", second)
	must(t, err)

	brokers := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"orders": 1, "dead": 1}}).Addrs()
	producer, err := evenkeel.NewProducer(ctx, evenkeel.ProducerConfig{Brokers: brokers})
	must(t, err)
	oldValue, err := old.Encode(Order{ID: 7})
	must(t, err)
	if want := []byte{0, 0, 0, 0, 1, 14}; !slices.Equal(oldValue, want) { // the magic byte, the id, and 7 in zigzag
		t.Errorf("got %v, want %v", oldValue, want)
	}
	newValue, err := codec.Encode(Order{ID: 8, Currency: "CHF"})
	must(t, err)
	for _, value := range [][]byte{oldValue, []byte("not Avro"), newValue} {
		must(t, producer.Send(ctx, evenkeel.Record{Topic: "orders", Key: []byte("k"), Value: value}))
	}
	must(t, producer.Close(ctx))

	// A record has one try, so it survives this only if it is not blamed.
	var requests atomic.Int32
	server.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		down := requests.Add(1) == 1
		if down {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return down
	})
	var got []Order // The records have one key, so they come one at a time.
	bill := func(_ context.Context, order Order) error { got = append(got, order); return nil }
	config := evenkeel.ConsumerConfig{Brokers: brokers, Topics: []string{"orders"}, DeadLetterTopic: "dead",
		StopAtEnd: true, MaxAttempts: 1, Backoff: time.Millisecond, Monitor: new(evenkeel.ConsumerMonitor)}
	err = evenkeel.Consume(ctx, config, func(ctx context.Context, m evenkeel.Message) error {
		var order Order
		if err := codec.Decode(ctx, m.Value, &order); err != nil {
			return err
		}
		return bill(ctx, order)
	})
	must(t, err)
	if stats := config.Monitor.Stats(); !slices.Equal(got, []Order{{7, "EUR"}, {8, "CHF"}}) || stats.DeadLettered != 1 {
		t.Errorf("got %v and %+v", got, stats)
	}
}
