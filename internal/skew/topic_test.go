package skew

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/keeltest"
	"github.com/evenkeel/evenkeel/route"
)

// liveTopic is the topic "t" of 12 partitions on a cluster that runs in fake time.
type liveTopic struct {
	*testing.T
	cluster *keeltest.Cluster
	client  *kgo.Client
}

func withTopic(t *testing.T, story func(liveTopic)) {
	synctest.Test(t, func(t *testing.T) {
		cluster := keeltest.New(t, keeltest.Config{InMemory: true, Topics: map[string]int32{"t": 12}})
		client, err := cluster.Client(kgo.ProducerBatchMaxBytes(16 << 10))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		story(liveTopic{t, cluster, client})
	})
}

func (l liveTopic) produce(keys [][]byte) {
	var records []*kgo.Record
	for _, key := range keys {
		records = append(records, &kgo.Record{Topic: "t", Key: key, Value: []byte("value")})
	}
	if err := l.client.ProduceSync(l.Context(), records...).FirstErr(); err != nil {
		l.Fatal(err)
	}
}

func (l liveTopic) try(query Query) (*Report, error) {
	query.Topic, query.Sample = "t", max(query.Sample, 5000)
	return ReadTopic(l.Context(), l.client, query, Options{Top: 5})
}

func (l liveTopic) read(query Query) *Report {
	l.Helper()
	r, err := l.try(query)
	if err != nil {
		l.Fatal(err)
	}
	return r
}

func TestASampleIsInProportionAndWithinItsBounds(t *testing.T) {
	withTopic(t, func(l liveTopic) {
		keys := slices.Concat(zipfKeys(30_000, 1), zipfKeys(10_000, 2))
		l.produce(keys)
		truth := count(t, Options{Top: 100}, keys)

		r := l.read(Query{})
		if r.Topic.Complete || !near(float64(r.Topic.Sampled), 5000, 0.01) || r.Records != truth.Records {
			t.Errorf("sampled %d of %d", r.Topic.Sampled, r.Records)
		}
		for p, partition := range r.Partitions {
			if want := truth.Partitions[p].Records; partition.Records != want {
				t.Errorf("partition %d has %d records, want %d", p, partition.Records, want)
			}
		}
		for _, key := range r.TopKeys {
			want := truth.TopKeys[slices.IndexFunc(truth.TopKeys, func(k Key) bool { return k.Key == key.Key })].Records
			if want < key.MinRecords || want > key.MaxRecords || !near(float64(key.Records), float64(want), 0.15) {
				t.Errorf("%s has %d records, reported as %d (%d to %d)", key.Key, want, key.Records, key.MinRecords, key.MaxRecords)
			}
		}

		r = l.read(Query{Sample: 40_000})
		if top, want := r.TopKeys[0], truth.TopKeys[0]; !r.Topic.Complete || r.Keys != truth.Keys || top.MinRecords != want.Records || top.MaxRecords != want.Records {
			t.Errorf("reading it all gave %d keys and %+v, want %d and %+v", r.Keys, top, truth.Keys, want)
		}
		if uses := r.Topic.Hashes; len(uses) != 1 || uses[0].Hash != route.Murmur2 || r.Topic.Split != 0 {
			t.Errorf("got %+v", r.Topic)
		}
	})
}

func TestTheWindowLeavesOutOldRecords(t *testing.T) {
	withTopic(t, func(l liveTopic) {
		l.produce(zipfKeys(300, 1))
		time.Sleep(2 * time.Hour)
		if r := l.read(Query{Window: time.Hour}); r.Records != 0 {
			t.Errorf("%d records in an empty window", r.Records)
		}
		if r := l.read(Query{Window: time.Hour, WidenIfEmpty: true}); r.Records != 300 || r.Topic.WindowSeconds != 0 {
			t.Errorf("%d records in a widened window of %v s", r.Records, r.Topic.WindowSeconds)
		}
		l.produce([][]byte{[]byte("new"), {}, nil})
		if r := l.read(Query{Window: time.Hour, WidenIfEmpty: true}); r.Records != 2 || r.EmptyKeys != 1 || r.Unkeyed != 1 {
			t.Errorf("got %+v", r)
		}
	})
}

func TestLagIsReadWithoutWritingOrJoining(t *testing.T) {
	withTopic(t, func(l liveTopic) {
		l.produce(slices.Repeat([][]byte{{}}, 100)) // partition 9
		var commit kadm.Offsets
		commit.AddOffset("t", 9, 30, -1)
		if err := kadm.NewClient(l.client).CommitAllOffsets(l.Context(), "g", commit); err != nil {
			t.Fatal(err)
		}
		var asked sync.Map
		l.cluster.Fake().Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
			asked.Store(kmsg.Key(request.Key()), true)
			return nil, nil, false
		})
		r := l.read(Query{Group: "g"})
		if lag := r.Partitions[9].Lag; lag == nil || *lag != 70 || r.Partitions[0].Lag != nil {
			t.Errorf("got %+v", r.Partitions)
		}
		reads := []kmsg.Key{kmsg.ApiVersions, kmsg.Metadata, kmsg.ListOffsets, kmsg.Fetch, kmsg.ListGroups, kmsg.FindCoordinator, kmsg.OffsetFetch, kmsg.DescribeConfigs}
		for key := range asked.Range {
			if !slices.Contains(reads, key.(kmsg.Key)) {
				t.Errorf("sent a %s request", key.(kmsg.Key).Name())
			}
		}
		if _, fetched := asked.Load(kmsg.Fetch); !fetched {
			t.Error("no request was seen")
		}
		if _, err := l.try(Query{Group: "typo"}); !strings.Contains(fmt.Sprint(err), `group "typo": there is no such group`) {
			t.Errorf("got %v", err)
		}
	})
}

func TestALeaderMayMoveWhileReading(t *testing.T) {
	withTopic(t, func(l liveTopic) {
		l.produce(zipfKeys(2000, 1))
		move := sync.OnceFunc(func() {
			for p := range int32(12) {
				_ = l.cluster.MoveLeader("t", p, (p+1)%3)
			}
		})
		if r := l.read(Query{Progress: func(int64) { move() }}); r.Records != 2000 || !r.Topic.Complete {
			t.Errorf("%d records", r.Records)
		}
	})
}

func TestAPartitionThatCannotBeReadIsAnErrorAndNotAnEvenTopic(t *testing.T) {
	withTopic(t, func(l liveTopic) {
		l.produce(zipfKeys(2000, 1))
		if _, err := ReadTopic(l.Context(), l.client, Query{Topic: "typo", Sample: MinSample}, Options{Top: 1}); !errors.Is(err, kerr.UnknownTopicOrPartition) {
			t.Errorf("an unknown topic gave %v", err)
		}
		for _, when := range []string{"midway", "from the start"} {
			started := time.Now()
			_, err := l.try(Query{Progress: func(int64) { l.cluster.BlackHole(1) }})
			if !errors.Is(err, errNoAnswer) || time.Since(started) > 2*patience {
				t.Errorf("a broker silent %s gave %v after %v", when, err, time.Since(started))
			}
		}
	})
}
