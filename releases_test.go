package evenkeel_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/keeltest"
	"github.com/evenkeel/evenkeel/route"
)

const httpReleases = "http.evenkeel-releases"

// releaseStory is a cluster in fake time with a topic "http" of 12 partitions.
type releaseStory struct {
	*testing.T
	cluster *keeltest.Cluster
}

func tellReleaseStory(t *testing.T, story func(releaseStory)) {
	synctest.Test(t, func(t *testing.T) {
		story(releaseStory{t, keeltest.New(t, keeltest.Config{InMemory: true, Topics: map[string]int32{"http": 12}})})
	})
}

func (s releaseStory) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s releaseStory) config() evenkeel.ReleasesConfig {
	return evenkeel.ReleasesConfig{
		Brokers: s.cluster.Addrs(), Connection: evenkeel.Connection{Dial: s.cluster.Dial},
		Topic: "http", Logger: slog.New(slog.DiscardHandler),
	}
}

func (s releaseStory) open() *evenkeel.Releases {
	s.Helper()
	r, err := evenkeel.OpenReleases(s.Context(), s.config())
	s.must(err)
	s.Cleanup(r.Close)
	return r
}

func (s releaseStory) producer(config evenkeel.ProducerConfig) *evenkeel.Producer {
	s.Helper()
	base := s.config()
	config.Brokers, config.Connection, config.Logger = base.Brokers, base.Connection, cmp.Or(config.Logger, base.Logger)
	p, err := evenkeel.NewProducer(s.Context(), config)
	s.must(err)
	s.Cleanup(func() { _ = p.Close(s.Context()) })
	return p
}

func (s releaseStory) client(options ...kgo.Opt) *kgo.Client {
	client, err := s.cluster.Client(options...)
	s.must(err)
	s.Cleanup(client.Close)
	return client
}

func (s releaseStory) release(r *evenkeel.Releases, key, payload string) {
	s.Helper()
	s.must(r.Release(s.Context(), []byte(key), []byte(payload)))
}

func (s releaseStory) read(topic string) (records []*kgo.Record) {
	options := []kgo.Opt{kgo.SeedBrokers(s.cluster.Addrs()...), kgo.Dialer(s.cluster.Dial)}
	s.must(logcheck.Read(s.Context(), options, topic, func(r *kgo.Record) { records = append(records, r) }))
	return records
}

// want compares a view with keys and their payloads; "pinned " marks a pinned key's.
func (s releaseStory) want(r *evenkeel.Releases, want map[string]string) {
	s.Helper()
	got := map[string]string{}
	for release := range r.All() {
		if got[string(release.Key)] = string(release.Payload); release.Pinned {
			got[string(release.Key)] = "pinned " + string(release.Payload)
		}
		if payload, released := r.Lookup(release.Key); released == release.Pinned || released != r.Released(release.Key) || string(payload) != string(release.Payload) {
			s.Errorf("Lookup(%q) = %q, %v, but All gives %+v", release.Key, payload, released, release)
		}
	}
	if !maps.Equal(got, want) {
		s.Fatalf("the view is %q, want %q", got, want)
	}
}

func TestReleasesAreStoredAsDocumented(t *testing.T) {
	tellReleaseStory(t, func(s releaseStory) {
		r, key := s.open(), []byte("a\xff")
		if s.cluster.Leader(httpReleases, 0) >= 0 {
			s.Fatal("opening created the topic")
		}
		s.must(r.Pin(s.Context(), key))
		s.must(r.Release(s.Context(), key, nil))
		s.must(r.Release(s.Context(), key, []byte(" rule\x00")))
		s.must(r.Pin(s.Context(), key))
		s.must(r.Release(s.Context(), key, nil))
		s.must(r.Release(s.Context(), key, nil))
		s.must(r.Release(s.Context(), key, []byte{}))
		var got []string
		for _, record := range s.read(httpReleases) {
			got = append(got, fmt.Sprintf("%s=%s%v", record.Key, record.Value, record.Headers))
		}
		want := "a\xff=v1 pinned[]|a\xff=v1 released[]|a\xff=v1 released  rule\x00[]|a\xff=v1 pinned  rule\x00[]|a\xff=v1 released  rule\x00[]|a\xff=v1 released[]"
		if strings.Join(got, "|") != want {
			s.Errorf("stored %q, want %q", got, want)
		}

		admin := kadm.NewClient(s.client())
		topics, err := admin.ListTopics(s.Context(), httpReleases)
		s.must(err)
		if partitions := topics[httpReleases].Partitions; len(partitions) != 1 || len(partitions[0].Replicas) != 3 {
			s.Errorf("the topic has partitions %+v, want one with three replicas", partitions)
		}
		configs, err := admin.DescribeTopicConfigs(s.Context(), httpReleases)
		s.must(err)
		unmet := map[string]string{"cleanup.policy": "compact", "min.insync.replicas": "2", "unclean.leader.election.enable": "false"}
		for _, config := range configs[0].Configs {
			if unmet[config.Key] == config.MaybeValue() {
				delete(unmet, config.Key)
			}
		}
		if len(unmet) > 0 {
			s.Errorf("the topic lacks %v", unmet)
		}
	})
}

func TestReleasesOfOtherClientsAreRead(t *testing.T) {
	tellReleaseStory(t, func(s releaseStory) {
		early := s.open()
		for _, key := range []string{"forgotten", "newer", "longer"} {
			s.release(early, key, "old")
		}
		client := s.client(kgo.DefaultProduceTopic(httpReleases))
		s.must(client.ProduceSync(s.Context(),
			kgo.KeyStringRecord("bare", "v1 released"),
			kgo.KeyStringRecord("rule", "v1 released a b"),
			kgo.KeyStringRecord("home", "v1 pinned c"),
			kgo.KeyStringRecord("newer", "v2 released d"),
			kgo.KeyStringRecord("longer", "v1 releasedx"),
			&kgo.Record{Key: []byte{}, Value: []byte("v1 released e")},
			&kgo.Record{Key: []byte("forgotten")},
		).FirstErr())
		s.must(early.Sync(s.Context()))
		s.cluster.Fake().Compact()
		for _, r := range []*evenkeel.Releases{early, s.open()} {
			s.want(r, map[string]string{"bare": "", "rule": "a b", "home": "pinned c", "": "e"})
			if r.Released(nil) {
				s.Error("the nil key passes for the empty one")
			}
		}
	})
}

func TestRivalReleasesSettleOnOneRuleEverywhere(t *testing.T) {
	tellReleaseStory(t, func(s releaseStory) {
		views := []*evenkeel.Releases{s.open(), s.open(), s.open()}
		var rivals sync.WaitGroup
		for i, r := range views {
			for key := range 20 {
				rivals.Go(func() {
					if err := r.Release(s.Context(), fmt.Append(nil, key), fmt.Append(nil, "rule of ", i)); err != nil {
						s.Error(err)
					}
				})
			}
		}
		rivals.Wait()
		s.release(views[0], "last", "closes the batch")
		want := map[string]string{}
		for _, record := range s.read(httpReleases) {
			want[string(record.Key)] = strings.TrimPrefix(string(record.Value), "v1 released ")
		}
		views = append(views, s.open())
		s.cluster.Fake().Compact()
		if left := len(s.read(httpReleases)); left != 21 {
			s.Fatalf("compaction left %d records, want 21", left)
		}
		for _, r := range append(views, s.open()) {
			s.must(r.Sync(s.Context()))
			s.want(r, want)
		}
	})
}

func TestFetchFindsTheRuleWhenTheViewIsBehind(t *testing.T) {
	tellReleaseStory(t, func(s releaseStory) {
		learner, behind, key := s.open(), s.open(), []byte("k")
		time.Sleep(time.Millisecond) // so that behind has just looked for the topic
		s.must(s.cluster.CreateTopic(httpReleases, 1, map[string]string{"cleanup.policy": "compact"}))
		s.must(s.client().ProduceSync(s.Context(), &kgo.Record{Topic: httpReleases, Key: key, Value: []byte("v1 released rule")}).FirstErr())
		if behind.Released(key) {
			s.Fatal("the view is not behind")
		}
		wantRule := func(r *evenkeel.Releases) {
			s.Helper()
			if rule, err := r.Fetch(s.Context(), key); string(rule) != "rule" {
				s.Fatalf("Fetch = %q, %v", rule, err)
			}
		}
		wantRule(behind)

		s.must(learner.Pin(s.Context(), key))
		s.release(learner, "other", "")
		s.cluster.Fake().Compact()
		late := s.open()
		wantRule(late)
		s.want(late, map[string]string{"k": "pinned rule", "other": ""})
		if _, err := late.Fetch(s.Context(), []byte("unheard of")); !errors.Is(err, evenkeel.ErrNeverReleased) {
			s.Errorf("Fetch of an unknown key: %v", err)
		}
	})
}

// deafen makes a broker answer each fetch as if nothing new had been stored.
func (s releaseStory) deafen(broker int32) {
	fake := s.cluster.Fake()
	fake.ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
		if fake.KeepControl(); fake.CurrentNode() != broker {
			return nil, nil, false
		}
		fake.SleepControl(func() { time.Sleep(time.Second) })
		asked, response := r.(*kmsg.FetchRequest).Topics[0], r.ResponseKind().(*kmsg.FetchResponse)
		response.Topics = []kmsg.FetchResponseTopic{{Topic: asked.Topic, TopicID: asked.TopicID, Partitions: make([]kmsg.FetchResponseTopicPartition, 1)}}
		return response, nil, true
	})
	time.Sleep(2 * time.Second) // for the fetches that it holds already
}

func TestFetchFindsTheRuleOfAKeyThatWasReleasedAgain(t *testing.T) {
	tellReleaseStory(t, func(s releaseStory) {
		behind, key := s.open(), []byte("k")
		s.release(behind, "k", "")
		s.must(behind.Pin(s.Context(), key))
		s.must(s.cluster.MoveLeader(httpReleases, 0, (s.cluster.Leader(httpReleases, 0)+1)%3))
		s.must(s.client().ProduceSync(s.Context(), &kgo.Record{Topic: httpReleases, Key: key, Value: []byte("v1 released rule")}).FirstErr())
		s.want(behind, map[string]string{"k": "pinned "})
		if rule, err := behind.Fetch(s.Context(), key); string(rule) != "rule" {
			s.Errorf("Fetch = %q, %v", rule, err)
		}
	})
}

func TestAViewLeavesALeaderThatHasNotHeardOfItsSuccessor(t *testing.T) {
	tellReleaseStory(t, func(s releaseStory) {
		r := s.open()
		s.release(r, "k", "rule")
		deposed := s.cluster.Leader(httpReleases, 0)
		s.deafen(deposed)
		s.must(s.cluster.MoveLeader(httpReleases, 0, (deposed+1)%3))
		s.must(s.open().Pin(s.Context(), []byte("k")))
		time.Sleep(20 * time.Second)
		s.want(r, map[string]string{"k": "pinned rule"})
	})
}

func TestReplacingTheReleasesTopicWithAnUnfitOnePinsEveryKey(t *testing.T) {
	for partitions, policy := range map[int32]string{1: "delete", 2: "compact"} {
		tellReleaseStory(t, func(s releaseStory) {
			r := s.open()
			s.release(r, "old", "1")
			s.must(s.cluster.DeleteTopic(httpReleases))
			s.must(s.cluster.CreateTopic(httpReleases, partitions, map[string]string{"cleanup.policy": policy}))
			time.Sleep(time.Minute)
			s.want(r, nil)
		})
	}
}

func TestReleasesOutlastASickLeader(t *testing.T) {
	for name, sicken := range map[string]func(*keeltest.Cluster, int32){"silent": (*keeltest.Cluster).BlackHole, "dead": (*keeltest.Cluster).Kill} {
		t.Run(name, func(t *testing.T) {
			tellReleaseStory(t, func(s releaseStory) {
				running := s.open()
				s.release(running, "a", "1")
				s.must(s.cluster.MoveLeader(httpReleases, 0, 0)) // the first seed
				sicken(s.cluster, 0)
				start := time.Now()
				starting := s.open()
				if waited := time.Since(start); waited > 4*time.Second {
					s.Errorf("opening took %v", waited)
				}
				ctx, cancel := context.WithTimeout(s.Context(), 20*time.Second)
				defer cancel()
				if _, err := starting.Fetch(ctx, []byte("a")); !errors.Is(err, context.DeadlineExceeded) {
					s.Errorf("Fetch during the outage: %v", err)
				}
				s.want(running, map[string]string{"a": "1"})
				s.want(starting, nil)

				s.must(s.cluster.MoveLeader(httpReleases, 0, 1))
				s.release(starting, "b", "2")
				time.Sleep(20 * time.Second)
				s.want(running, map[string]string{"a": "1", "b": "2"})
				s.want(starting, map[string]string{"a": "1", "b": "2"})
			})
		})
	}
}

func TestAHalfLoadedViewReleasesNothing(t *testing.T) {
	tellReleaseStory(t, func(s releaseStory) {
		writer := s.open()
		s.release(writer, "k", "rule")
		client := s.client(kgo.ProducerBatchCompression(kgo.NoCompression()))
		for range 2 { // too much for one fetch
			s.must(client.ProduceSync(s.Context(), &kgo.Record{Topic: httpReleases, Key: []byte("big"), Value: make([]byte, 900_000)}).FirstErr())
		}
		s.must(writer.Pin(s.Context(), []byte("k")))
		writer.Close()
		s.cluster.Fake().ControlKey(kmsg.Fetch.Int16(), func(r kmsg.Request) (kmsg.Response, error, bool) {
			s.cluster.Fake().KeepControl()
			if r.(*kmsg.FetchRequest).Topics[0].Partitions[0].FetchOffset > 0 {
				return nil, errors.New("dropped"), true
			}
			return nil, nil, false
		})
		s.want(s.open(), nil)
	})
}

func TestDeletingTheReleasesTopicPinsEveryKey(t *testing.T) {
	tellReleaseStory(t, func(s releaseStory) {
		r := s.open()
		s.release(r, "old", "1")
		s.must(s.cluster.DeleteTopic(httpReleases))
		s.must(r.Sync(s.Context()))
		s.want(r, nil)
		time.Sleep(time.Minute)
		s.release(r, "new", "2")
		s.want(r, map[string]string{"new": "2"})
	})
}

func TestReleasesNameWhatIsWrong(t *testing.T) {
	create := func(partitions int32, policy string) func(releaseStory, *evenkeel.ReleasesConfig) {
		return func(s releaseStory, _ *evenkeel.ReleasesConfig) {
			s.must(s.cluster.CreateTopic(httpReleases, partitions, map[string]string{"cleanup.policy": policy}))
		}
	}
	for want, spoil := range map[string]func(releaseStory, *evenkeel.ReleasesConfig){
		"it has 2 partitions":       create(2, "compact"),
		"retention would delete":    create(1, "delete"),
		"cleanup.policy to compact": create(1, "compact,delete"),
		`no such topic: "typo"`:     func(_ releaseStory, c *evenkeel.ReleasesConfig) { c.Topic = "typo" },
		"1 to 231 characters":       func(_ releaseStory, c *evenkeel.ReleasesConfig) { c.Topic = "" },
		"TOPIC_AUTHORIZATION_FAILED": func(s releaseStory, _ *evenkeel.ReleasesConfig) {
			s.cluster.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.CreateTopics}, Err: kerr.TopicAuthorizationFailed, Count: 100})
		},
	} {
		tellReleaseStory(t, func(s releaseStory) {
			config := s.config()
			spoil(s, &config)
			r, err := evenkeel.OpenReleases(s.Context(), config)
			if err == nil {
				defer r.Close()
				err = r.Release(s.Context(), []byte("k"), nil)
			}
			if err == nil || !strings.Contains(err.Error(), want) {
				s.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestCloseEndsACallThatWaits(t *testing.T) {
	tellReleaseStory(t, func(s releaseStory) {
		r := s.open()
		s.release(r, "a", "1")
		s.cluster.BlackHole(s.cluster.Leader(httpReleases, 0))
		time.AfterFunc(time.Second, r.Close)
		for range 2 {
			if err := r.Sync(s.Context()); err == nil || !strings.Contains(err.Error(), "closed") {
				s.Errorf("Sync: %v", err)
			}
		}
		s.want(r, map[string]string{"a": "1"})
	})
}

func TestADominantKeyUsesOnePartitionUntilReleased(t *testing.T) {
	tellReleaseStory(t, func(s releaseStory) {
		const each = 20_000
		view := s.open()
		p := s.producer(evenkeel.ProducerConfig{Routing: route.Config{Spread: route.SpreadReleased, Released: view.Released}})
		send := func(phase string) {
			for i := range each {
				key := []byte("hot")
				if i%5 >= 3 {
					key = fmt.Append(nil, "cold", i%1000)
				}
				s.must(p.Send(s.Context(), evenkeel.Record{Topic: "http", Key: key, Value: []byte(phase)}))
			}
			s.must(p.Flush(s.Context()))
		}
		send("before")
		s.release(s.open(), "hot", "rule")
		time.Sleep(time.Second)
		send("catching up") // the old home is owed a rest
		send("after")

		homes, loads := map[string]int32{}, map[string][]int64{"before": make([]int64, 12), "catching up": make([]int64, 12), "after": make([]int64, 12)}
		for _, r := range s.read("http") {
			key, phase := string(r.Key), string(r.Value)
			loads[phase][r.Partition]++
			if key == "hot" && phase != "before" {
				if got := fmt.Sprintf("%s", r.Headers); got != fmt.Sprintf("[{evenkeel-moved released} {evenkeel-moved-for %s}]", route.AppendMovedFor(nil, r.Topic, r.Key)) {
					s.Fatalf("a spread record has headers %s", got)
				}
				continue
			}
			if home, seen := homes[key]; seen && home != r.Partition || len(r.Headers) > 0 {
				s.Fatalf("pinned key %q is on partitions %d and %d, with headers %s", key, home, r.Partition, r.Headers)
			}
			homes[key] = r.Partition
		}
		if before, after := route.Imbalance(loads["before"]), route.Imbalance(loads["after"]); before < 7 || after > 1.1 {
			s.Errorf("imbalance %.2f before the release and %.2f after: %v", before, after, loads)
		}
	})
}
