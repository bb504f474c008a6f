package franzgo_test

import (
	"fmt"
	"log"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/adapters"
	"github.com/evenkeel/evenkeel/adapters/franzgo"
	"github.com/evenkeel/evenkeel/adapters/internal/clienttest"
	"github.com/evenkeel/evenkeel/keeltest"
	"github.com/evenkeel/evenkeel/route"
)

func ExampleOptions() {
	opts := []kgo.Opt{kgo.SeedBrokers("localhost:9092")}
	opts = append(opts, franzgo.Options(route.Murmur2, adapters.Spread{Topic: "http", Hot: true})...)
	client, err := kgo.NewClient(opts...)
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close()
}

func newClient(t *testing.T, brokers []string, spreads ...adapters.Spread) *kgo.Client {
	client, err := kgo.NewClient(append(franzgo.Options(route.Murmur2, spreads...), kgo.SeedBrokers(brokers...))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func TestSpreading(t *testing.T) {
	connect := func(t *testing.T, brokers []string, spreads ...adapters.Spread) clienttest.Send {
		client := newClient(t, brokers, spreads...)
		return func(topic string, keys [][]byte) error {
			var records []*kgo.Record
			for _, key := range keys {
				records = append(records, &kgo.Record{Topic: topic, Key: key, Value: []byte("v")})
			}
			return client.ProduceSync(t.Context(), records...).FirstErr()
		}
	}
	clienttest.Client{Connect: connect, Hash: route.Murmur2, Marks: true}.Check(t)
}

func TestHeadersAndBufferedBytesStayRight(t *testing.T) {
	cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"t": 1}})
	client := newClient(t, cluster.Addrs(), adapters.Spread{Topic: "t", Released: func(key []byte) bool { return string(key) == "free" }})
	shared := []kgo.RecordHeader{{Key: "trace", Value: []byte("1")}, {Key: route.MovedHeader, Value: []byte("stale")}}
	err := client.ProduceSync(t.Context(),
		&kgo.Record{Topic: "t", Key: []byte("free"), Headers: shared[:1]},
		&kgo.Record{Topic: "t", Key: []byte("free"), Headers: shared},
		&kgo.Record{Topic: "t", Key: []byte("pinned"), Headers: shared},
	).FirstErr()
	if err != nil || client.Flush(t.Context()) != nil {
		t.Fatal(err)
	}
	var got string
	for _, r := range clienttest.Read(t, cluster, "t") {
		got += fmt.Sprintf("%s", r.Headers)
	}
	if want := "[{trace 1} {evenkeel-moved released} {evenkeel-moved-for 4d1bf0a0}][{trace 1} {evenkeel-moved released} {evenkeel-moved-for 4d1bf0a0}][{trace 1}]"; got != want {
		t.Errorf("stored %s, want %s", got, want)
	}
	if string(shared[1].Value) != "stale" {
		t.Errorf("the caller's headers became %s", shared)
	}
	if left := client.BufferedProduceBytes(); left != 0 {
		t.Errorf("the client thinks that %d bytes are buffered", left)
	}
}

func TestHomeIsOverAllPartitionsWhileOneIsLeaderless(t *testing.T) {
	cluster := keeltest.New(t, keeltest.Config{Brokers: 1, Topics: map[string]int32{"t": 12}})
	client := newClient(t, cluster.Addrs())
	request := kmsg.NewPtrMetadataRequest()
	metadata, err := request.RequestWith(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	first := &metadata.Topics[0].Partitions[0]
	first.ErrorCode, first.Leader = kerr.LeaderNotAvailable.Code, -1
	cluster.Fake().ControlKey(int16(kmsg.Metadata), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.Fake().KeepControl()
		return metadata, nil, true
	})
	for i := range 50 {
		key := fmt.Append(nil, i)
		home := route.Murmur2.Partition(key, 12)
		if home == first.Partition {
			continue
		}
		r, err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "t", Key: key}).First()
		if err != nil || r.Partition != home {
			t.Fatalf("key %s went to %d (%v), want %d", key, r.Partition, err, home)
		}
	}
}
