package evenkeel_test

import (
	"context"
	"errors"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/keeltest"
)

// countRequests counts those of one kind that reach any broker from now on.
func countRequests(cluster *keeltest.Cluster, key kmsg.Key) *atomic.Int64 {
	count := new(atomic.Int64)
	cluster.Fake().ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		count.Add(1)
		return nil, nil, false
	})
	return count
}

func TestAViewThatCannotReadAsksRarely(t *testing.T) {
	for _, trouble := range []string{"no topic", "leader down"} {
		t.Run(trouble, func(t *testing.T) {
			tellReleaseStory(t, func(s releaseStory) {
				r := s.open()
				if trouble == "leader down" {
					writer := s.open()
					s.release(writer, "old", "rule")
					writer.Close()
					s.cluster.Kill(s.cluster.Leader(httpReleases, 0))
				}
				time.Sleep(15 * time.Second)
				asked := countRequests(s.cluster, kmsg.Metadata)
				time.Sleep(100 * time.Second)
				if n := asked.Load(); n > 45 {
					s.Errorf("asked %d times in 100 s", n)
				}
				for id := range int32(3) {
					s.cluster.Heal(id)
				}
				s.release(s.open(), "new", "rule")
				time.Sleep(3 * time.Second)
				if !r.Released([]byte("new")) {
					s.Error("the view has not noticed the release")
				}
			})
		})
	}
}

func TestACallerDoesNotWaitOutAViewsPause(t *testing.T) {
	tellReleaseStory(t, func(s releaseStory) {
		var views []*evenkeel.Releases
		for range 5 {
			views = append(views, s.open())
		}
		time.Sleep(time.Minute)
		s.release(views[0], "key", "rule")
		for _, view := range views {
			began := time.Now()
			if _, err := view.Fetch(s.Context(), []byte("key")); err != nil || time.Since(began) > 300*time.Millisecond {
				s.Errorf("got %v after %v", err, time.Since(began))
			}
		}
	})
}

func TestAViewThatWasCutOffForgetsAKeyWhoseTombstoneIsGone(t *testing.T) {
	tellReleaseStory(t, func(s releaseStory) {
		writer := s.open()
		s.release(writer, "gone", "rule")
		s.release(writer, "kept", "rule")
		client := s.client()
		_, err := kadm.NewClient(client).AlterTopicConfigs(s.Context(), []kadm.AlterConfig{{Name: "delete.retention.ms", Value: new("1000")}}, httpReleases)
		s.must(err)

		var cut atomic.Bool
		config := s.config()
		config.Connection.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
			if cut.Load() {
				return hangingUp(), nil
			}
			return s.cluster.Dial(ctx, network, address)
		}
		r, err := evenkeel.OpenReleases(s.Context(), config)
		s.must(err)
		defer r.Close()
		cut.Store(true)
		for id := range int32(3) {
			s.cluster.Kill(id)
			s.cluster.Heal(id)
		}

		s.must(client.ProduceSync(s.Context(), &kgo.Record{Topic: httpReleases, Key: []byte("gone")}).FirstErr())
		s.release(writer, "later", "rule")
		for range 2 {
			time.Sleep(10 * time.Second)
			s.cluster.Fake().Compact()
		}
		if n := len(s.read(httpReleases)); n != 2 || !r.Released([]byte("gone")) {
			s.Fatalf("the log has %d records, or the view was not cut off", n)
		}
		cut.Store(false)
		s.must(r.Sync(s.Context()))
		s.want(r, map[string]string{"kept": "rule", "later": "rule"})
	})
}

func TestReleasesOpenWithoutABrokerIfASpoolHasSeenTheCluster(t *testing.T) {
	tellReleaseStory(t, func(s releaseStory) {
		s.release(s.open(), "key", "rule")
		config, unused := s.config(), s.config()
		config.SpoolDir, unused.SpoolDir = t.TempDir(), t.TempDir()
		p := s.producer(evenkeel.ProducerConfig{SpoolDir: config.SpoolDir})
		_, err := p.SendSync(s.Context(), evenkeel.Record{Topic: "http"})
		s.must(errors.Join(err, p.Close(s.Context())))
		for id := range int32(3) {
			s.cluster.Kill(id)
		}
		if _, err := evenkeel.OpenReleases(s.Context(), unused); err == nil {
			s.Error("it opened for a cluster that was never reached")
		}
		r, err := evenkeel.OpenReleases(s.Context(), config)
		s.must(err)
		defer r.Close()
		s.want(r, map[string]string{})
		for id := range int32(3) {
			s.cluster.Heal(id)
		}
		time.Sleep(4 * time.Second)
		s.want(r, map[string]string{"key": "rule"})
	})
}

func TestReleasesRefuseAnEmptyAddress(t *testing.T) {
	_, err := evenkeel.OpenReleases(t.Context(), evenkeel.ReleasesConfig{Brokers: []string{""}, Topic: "t", Connection: neverDial(t)})
	if err == nil || !strings.Contains(err.Error(), "no empty address") {
		t.Errorf("got %v", err)
	}
}

func neverDial(t *testing.T) evenkeel.Connection {
	return evenkeel.Connection{Dial: func(_ context.Context, _, address string) (net.Conn, error) {
		t.Errorf("dialled %q", address)
		return nil, net.ErrClosed
	}}
}
