package httprules

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tidwall/gjson"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/keeltest"
)

// story is an extractor that learns from three samples, in fake time.
type story struct {
	*testing.T
	cluster   *keeltest.Cluster
	operator  *evenkeel.Releases
	extractor *Extractor
	written   []string // the value of query.a, and the verdict
	writeErr  error
}

func tell(t *testing.T, tale func(*story)) {
	synctest.Test(t, func(t *testing.T) {
		s := &story{T: t, cluster: keeltest.New(t, keeltest.Config{InMemory: true, Topics: map[string]int32{"http": 2}})}
		s.operator = s.open()
		s.extractor = NewExtractor(ExtractConfig{Releases: s.open(), Samples: 3, LearningBytes: 64 << 10, Write: s.write})
		tale(s)
		if err := s.extractor.Close(t.Context()); !errors.Is(err, s.writeErr) {
			t.Error(err)
		}
	})
}

func (s *story) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *story) open() *evenkeel.Releases {
	releases, err := evenkeel.OpenReleases(s.Context(), evenkeel.ReleasesConfig{
		Brokers: s.cluster.Addrs(), Connection: evenkeel.Connection{Dial: s.cluster.Dial}, Topic: "http", Logger: slog.New(slog.DiscardHandler),
	})
	s.must(err)
	s.Cleanup(releases.Close)
	return releases
}

func (s *story) write(_ context.Context, _, record []byte) error {
	s.written = append(s.written, gjson.GetBytes(record, `fields.query\.a`).Raw+" "+gjson.GetBytes(record, "rule").Str)
	return s.writeErr
}

func message(key, value string) evenkeel.Message {
	return evenkeel.Message{Key: []byte(key), Value: fmt.Appendf(nil, `{"v":1,"fields":{"query.a":%q}}`, value)}
}

func spread(key, value string) evenkeel.Message {
	m := message(key, value)
	m.Headers = []evenkeel.Header{{Key: evenkeel.MovedHeader, Value: []byte("released")}}
	return m
}

func (s *story) handle(key string, values ...string) {
	s.Helper()
	for _, value := range values {
		s.must(s.extractor.Handle(s.Context(), message(key, value)))
	}
}

func (s *story) want(written ...string) {
	s.Helper()
	if !slices.Equal(s.written, written) {
		s.Fatalf("wrote %q, want %q", s.written, written)
	}
	s.written = nil
}

func (s *story) wantRelease(key, part string, released bool) {
	s.Helper()
	time.Sleep(time.Minute)
	if payload, is := s.operator.Lookup([]byte(key)); is != released || !strings.Contains(string(payload), part) {
		s.Fatalf("key %s has payload %s and released is %v, want %s and %v", key, payload, is, part, released)
	}
}

const integerRule = `{"v":1,"samples":9,"fields":[{"name":"query.a","type":"integer","always":true}]}`

func TestSamplesComeOutTypedByTheRuleThatTheyEarn(t *testing.T) {
	tell(t, func(s *story) {
		s.handle("text", "1", "2")
		s.handle("count", "1", "2")
		s.wantRelease("text", "", false)
		s.want()
		s.handle("text", "x", "4")
		s.handle("count", "3", "x")
		s.want(`"1" fits`, `"2" fits`, `"x" fits`, `"4" fits`, `1 fits`, `2 fits`, `3 fits`, `"x" misfit`)
		s.wantRelease("text", `"string"`, true)
		s.wantRelease("count", `"integer"`, true)
		if got := s.extractor.Counts(); got != (Counts{Fits: 7, Misfits: 1, Rules: 2, Released: 2}) || s.extractor.learners.bytes != 0 {
			s.Errorf("counts are %+v, and learners hold %d bytes", got, s.extractor.learners.bytes)
		}
	})
}

func (s *story) handleMethod(method, key string, values ...string) {
	s.Helper()
	for _, value := range values {
		m := evenkeel.Message{Key: []byte(key), Value: fmt.Appendf(nil, `{"v":1,"fields":{"method":%q,"query.a":%q}}`, method, value)}
		s.must(s.extractor.Handle(s.Context(), m))
	}
}

func TestEachMethodOfAKeyHasItsOwnRule(t *testing.T) {
	tell(t, func(s *story) {
		s.handleMethod("POST", "k", "x", "y")
		s.handleMethod("GET", "k", "1", "2", "3")
		s.handleMethod("POST", "k", "4") // before the key's release is stored
		s.want("1 fits", "2 fits", "3 fits", `"x" fits`, `"y" fits`, `"4" fits`)
		s.wantRelease("k", `"method":"GET"`, true)
		s.wantRelease("POST k", `"method":"POST"`, true)

		s.must(s.operator.Pin(s.Context(), []byte("k")))
		s.must(s.operator.Release(s.Context(), []byte("POST k"), []byte{}))
		time.Sleep(time.Second)
		s.handleMethod("GET", "k", "x")
		s.handleMethod("POST", "k", "true", "true", "false")
		s.want(`"x" misfit`, "true fits", "true fits", "false fits")
		s.wantRelease("POST k", `"boolean"`, true)
		s.wantRelease("k", `"integer"`, false)
		if got := s.extractor.Counts(); got.Rules != 3 || got.Released != 1 {
			s.Errorf("counts are %+v", got)
		}
	})
}

func TestACommitNeverWaitsForARule(t *testing.T) {
	tell(t, func(s *story) {
		s.handle("rare", "1", "2")
		s.must(s.extractor.Handle(s.Context(), evenkeel.Message{Key: []byte("rare"), Value: []byte("raw")}))
		s.must(s.extractor.Handle(s.Context(), evenkeel.Message{Value: message("", "5").Value}))
		s.must(s.extractor.Flush(s.Context()))
		s.want(" unreadable", "5 none", "1 none", "2 none")
		s.handle("rare", "3")
		s.want("3 fits")
	})
}

func TestRareKeysTakeBoundedMemoryAndDoNotCrowdOutABusyOne(t *testing.T) {
	tell(t, func(s *story) {
		const rare = 20_000
		for i := range rare {
			if s.handle(fmt.Sprint(i), "1"); i%50 == 0 {
				s.handle("busy", "1")
			}
		}
		if x := s.extractor; x.learners.bytes > 64<<10 || len(x.learners.byName) > 128 || x.heldBytes > maxHeldBytes || len(x.holding) == rare {
			s.Errorf("%d learners take %d bytes, and %d hold %d", len(x.learners.byName), x.learners.bytes, len(x.holding), x.heldBytes)
		}
		s.must(s.extractor.Flush(s.Context()))
		if len(s.written) != rare+rare/50 {
			s.Errorf("wrote %d records", len(s.written))
		}
		s.wantRelease("busy", `"integer"`, true)
	})
}

func TestASpreadRecordThatOutrunsItsReleaseGetsTheRule(t *testing.T) {
	tell(t, func(s *story) {
		s.handle("k", "1")
		time.Sleep(time.Millisecond) // so that the view has just looked for the topic
		topic := evenkeel.ReleasesTopic("http")
		s.must(s.cluster.CreateTopic(topic, 1, map[string]string{"cleanup.policy": "compact"}))
		client, err := s.cluster.Client(kgo.DefaultProduceTopic(topic))
		s.must(err)
		defer client.Close()
		s.must(client.ProduceSync(s.Context(), kgo.KeyStringRecord("k", "v1 released "+integerRule)).FirstErr())
		if s.extractor.config.Releases.Released([]byte("k")) {
			s.Fatal("the view is not behind")
		}
		s.must(s.extractor.Handle(s.Context(), spread("k", "x")))
		s.want("1 fits", `"x" misfit`)
	})
}

func TestOperatorsHaveTheLastWord(t *testing.T) {
	tell(t, func(s *story) {
		for key, payload := range map[string]string{"pinned": integerRule, "pinned bare": "", "bare": "", "foreign": "theirs"} {
			s.must(s.operator.Release(s.Context(), []byte(key), []byte(payload)))
			if strings.HasPrefix(key, "pinned") {
				s.must(s.operator.Pin(s.Context(), []byte(key)))
			}
			s.must(s.extractor.Handle(s.Context(), spread(key, "1")))
			s.handle(key, "2", "3", "x")
			s.want("1 fits", "2 fits", "3 fits", `"x" misfit`)
		}
		s.wantRelease("pinned", `"samples":9`, false)
		s.wantRelease("pinned bare", "", false)
		s.wantRelease("bare", `"samples":3`, true)
		s.wantRelease("foreign", "theirs", true)

		s.must(s.operator.Release(s.Context(), []byte("bare"), []byte{}))
		time.Sleep(time.Second)
		s.handle("bare", "x", "y", "z")
		s.wantRelease("bare", `"string"`, true)
	})
}

func TestARuleThatCouldNotBeStoredIsLearnedAgainOnceItCan(t *testing.T) {
	tell(t, func(s *story) {
		s.must(s.operator.Release(s.Context(), []byte("k"), []byte("theirs")))
		s.handle("k", "1", "2", "3")
		s.wantRelease("k", "theirs", true)
		s.must(s.operator.Release(s.Context(), []byte("k"), []byte{}))
		time.Sleep(time.Second)
		s.handle("k", "x", "y", "z")
		s.wantRelease("k", `"string"`, true)
	})
}

func TestAViewThatIsBehindDoesNotUndoAPin(t *testing.T) {
	tell(t, func(s *story) {
		topic, key := evenkeel.ReleasesTopic("http"), []byte("k")
		s.must(s.operator.Release(s.Context(), key, nil))
		time.Sleep(time.Second)
		s.must(s.cluster.MoveLeader(topic, 0, (s.cluster.Leader(topic, 0)+1)%3))
		client, err := s.cluster.Client(kgo.DefaultProduceTopic(topic))
		s.must(err)
		defer client.Close()
		s.must(client.ProduceSync(s.Context(), kgo.KeyStringRecord("k", "v1 pinned")).FirstErr())
		if !s.extractor.config.Releases.Released(key) {
			s.Fatal("the view is not behind")
		}
		s.handle("k", "1", "2", "3")
		s.wantRelease("k", "", false)
	})
}

func TestExtractionGoesOnWhileReleasesAreDown(t *testing.T) {
	tell(t, func(s *story) {
		s.must(s.operator.Release(s.Context(), []byte("first"), nil))
		leader := s.cluster.Leader(evenkeel.ReleasesTopic("http"), 0)
		s.cluster.Kill(leader)
		start := time.Now()
		s.handle("k", "1", "2", "3", "4")
		if s.want("1 fits", "2 fits", "3 fits", "4 fits"); time.Since(start) > 0 {
			s.Errorf("the handler waited %v", time.Since(start))
		}
		time.Sleep(3 * time.Minute)
		s.cluster.Heal(leader)
		s.wantRelease("k", `"integer"`, true)
	})
}

// In real time, since fake time stands still while a goroutine waits for a mutex.
func TestCloseDoesNotWaitForAStuckOutput(t *testing.T) {
	t.Parallel()
	s := &story{T: t, cluster: keeltest.New(t, keeltest.Config{InMemory: true, Topics: map[string]int32{"http": 1}})}
	writing := make(chan struct{})
	x := NewExtractor(ExtractConfig{Releases: s.open(), Write: func(context.Context, []byte, []byte) error {
		close(writing)
		<-t.Context().Done()
		return nil
	}})
	go func() { _ = x.Handle(t.Context(), evenkeel.Message{}) }()
	<-writing
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := x.Close(ctx); err == nil || x.Counts().Records() != 0 {
		t.Errorf("Close gives %v, after %+v", err, x.Counts())
	}
}

func TestAFailedWriteFailsEveryLaterFlush(t *testing.T) {
	tell(t, func(s *story) {
		s.handle("k", "1")
		s.writeErr = errors.New("disk full")
		for range 2 {
			if err := s.extractor.Flush(s.Context()); !errors.Is(err, s.writeErr) {
				s.Errorf("Flush: %v", err)
			}
		}
	})
}
