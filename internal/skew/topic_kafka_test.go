//go:build kafka

package skew

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

// Only real Kafka ends partitions with commit markers, holds back batches that
// are larger than a fetch asked for, and creates topics when asked about them.
func TestRealKafkaWithTransactionsAndLargeBatches(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	cluster := kafkatest.New(t, kafkatest.Config{Brokers: 1})
	must(cluster.CreateTopic("t", 12, 1, nil))
	writer, err := cluster.Client(kgo.TransactionalID("w"), kgo.ProducerBatchCompression(kgo.NoCompression()))
	must(err)
	defer writer.Close()
	keys := zipfKeys(20_000, 1)
	var records []*kgo.Record
	for _, key := range keys {
		records = append(records, &kgo.Record{Topic: "t", Key: key, Value: []byte(strings.Repeat("v", 500))})
	}
	must(writer.BeginTransaction())
	must(writer.ProduceSync(t.Context(), records...).FirstErr())
	must(writer.EndTransaction(t.Context(), kgo.TryCommit))

	client, err := cluster.Client()
	must(err)
	defer client.Close()
	r, err := ReadTopic(t.Context(), client, Query{Topic: "t", Window: time.Hour, Sample: MaxSample}, Options{Top: 1})
	must(err)
	if want := count(t, Options{Top: 1}, keys); r.Records != want.Records || r.Keys != want.Keys || r.Imbalance != want.Imbalance {
		t.Errorf("%d records, %d keys, imbalance %v; want %d, %d, %v", r.Records, r.Keys, r.Imbalance, want.Records, want.Keys, want.Imbalance)
	}

	for _, query := range []Query{{Topic: "typo", Sample: MinSample}, {Topic: "t", Group: "typo", Sample: MinSample}} {
		if _, err := ReadTopic(t.Context(), client, query, Options{Top: 1}); err == nil {
			t.Errorf("%+v was accepted", query)
		}
	}
	topics, err := kadm.NewClient(writer).ListTopicsWithInternal(t.Context())
	must(err)
	if topics.Has("typo") || topics.Has("__consumer_offsets") {
		t.Errorf("looking created topics: %v", topics.Names())
	}
}
