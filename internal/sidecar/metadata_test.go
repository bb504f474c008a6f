package sidecar

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// wantTopics asks for the named topics, or all, and takes "name:partitions" or "name!code" for each.
func (w *wire) wantTopics(want string, create bool, names ...string) {
	w.Helper()
	request := &kmsg.MetadataRequest{Version: 12, AllowAutoTopicCreation: create}
	for _, name := range names {
		request.Topics = append(request.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	response := w.ask(request).(*kmsg.MetadataResponse)
	var got []string
	for _, t := range response.Topics {
		if t.ErrorCode != 0 {
			got = append(got, fmt.Sprintf("%s!%d", *t.Topic, t.ErrorCode))
		} else {
			got = append(got, fmt.Sprintf("%s:%d", *t.Topic, len(t.Partitions)))
		}
	}
	if strings.Join(got, " ") != want || len(response.Brokers) != 1 {
		w.Errorf("got %q on %d brokers, want %q on one", got, len(response.Brokers), want)
	}
}

func TestATopicsLifeShowsThrough(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		w := s.connect()
		w.warmUp()
		w.wantTopics("new!3", true, "new") // the cluster does not allow it
		s.must(s.CreateTopic("new", 2, map[string]string{"max.message.bytes": "1000"}))
		s.must(s.Grow(topic, 4))
		w.wantTopics("new:2 orders:4", false, "new", topic)
		time.Sleep(2 * time.Second)
		w.write(produce(plain.batch(3, -1, "a")), ok)
		limited := produce(plain.batch(0, -1, noise(1000)), plain.batch(1, -1, "small"))
		limited.Topics[0].Topic = "new"
		w.write(limited, kerr.MessageTooLarge, ok)
		s.must(s.DeleteTopic(topic))
		w.wantTopics("orders!3", false, topic)
		time.Sleep(10 * time.Second)
		w.write(produce(plain.batch(0, -1, "a")), kerr.UnknownTopicOrPartition)
	})
}

func TestOnlyAListedTopicIsCreatedAndOnlyIfItsClientAsks(t *testing.T) {
	play(t, Config{Topics: []string{"new"}}, func(s *scene) {
		w := s.connect()
		w.wantTopics("new!3", false, "new")
		w.wantTopics("", true)
		w.wantTopics("other!29", true, "other")
		w.wantTopics("new:5 orders!29", true, "new", topic)
		w.wantTopics("new:5", false)
		if s.Leader("other", 0) >= 0 {
			s.Error("a topic that is not on the list was created")
		}
	}, kfake.AllowAutoTopicCreation(), kfake.DefaultNumPartitions(5))
}

func TestMetadataComesFromMemoryWhileTheClusterIsSilent(t *testing.T) {
	play(t, Config{}, func(s *scene) {
		w := s.connect()
		w.wantTopics("orders:3", false, topic)
		for id := range int32(3) {
			s.BlackHole(id)
		}
		s.within(time.Second, func() {
			w.wantTopics("orders:3", false, topic)
			for range 100 {
				w.wantTopics("new!5 orders:3", true, topic, "new")
				w.wantTopics("orders:3", false)
			}
		})
	})
}
