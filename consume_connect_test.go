package evenkeel_test

import (
	"context"
	"errors"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/evenkeel/evenkeel"
)

// hangingUp is a connection on which the client's first read finds it closed,
// as when a broker dies just then or a load balancer stands before a dead one.
func hangingUp() net.Conn {
	client, server := net.Pipe()
	go func() {
		_, _ = server.Read(make([]byte, 4096))
		server.Close()
	}()
	return client
}

func TestConsumeStartsThoughABrokerHangsUp(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "a")
		var mu sync.Mutex
		dials := map[string]int{}
		dial := func(ctx context.Context, network, address string) (net.Conn, error) {
			mu.Lock()
			dials[address]++
			second := dials[address] == 2 // the first has shown that the settings are right
			mu.Unlock()
			if second {
				return hangingUp(), nil
			}
			return s.cluster.Dial(ctx, network, address)
		}
		m := s.join(evenkeel.ConsumerConfig{Connection: evenkeel.Connection{Dial: dial}}, nil)
		m.awaitHandled(1)
		s.must(m.stop())
	})
}

// A proxy in front of a dead broker takes each connection and then closes it.
func TestConsumeOutlastsAnOutageBehindAProxy(t *testing.T) {
	withAndWithoutGroup(t, 1, func(s consumeStory, group string) {
		dial := func(ctx context.Context, network, address string) (net.Conn, error) {
			if conn, err := s.cluster.Dial(ctx, network, address); err == nil {
				return conn, nil
			}
			return hangingUp(), nil
		}
		s.write(0, "a")
		m := s.read(evenkeel.ConsumerConfig{Group: group, Connection: evenkeel.Connection{Dial: dial}}, nil)
		time.Sleep(5 * time.Second)
		for id := range int32(3) {
			s.cluster.Kill(id)
		}
		time.Sleep(3 * time.Minute)
		for id := range int32(3) {
			s.cluster.Heal(id)
		}
		s.write(0, "b")
		m.awaitHandled(2)
	})
}

func TestConsumeHasTheProducersChecksAndErrors(t *testing.T) {
	err := evenkeel.Consume(t.Context(), evenkeel.ConsumerConfig{Brokers: []string{""}, Topics: []string{"t"}, Connection: neverDial(t)}, failMessage)
	if err == nil || !strings.Contains(err.Error(), "no empty address") {
		t.Errorf("got %v", err)
	}
	tellConsumeStory(t, 1, func(s consumeStory) {
		for _, config := range []evenkeel.ConsumerConfig{{Topics: []string{"typo"}}, {DeadLetterTopic: "typo"}} {
			if err := s.join(config, nil).wait(); !errors.Is(err, evenkeel.ErrUnknownTopic) {
				s.Errorf("got %v", err)
			}
		}
	})
}

// lateContext has a deadline that has passed, and has not ended yet.
type lateContext struct{ context.Context }

func (lateContext) Deadline() (time.Time, bool) { return time.Unix(1, 0), true }

func TestADeadlineWhileConnectingIsAStop(t *testing.T) {
	err := evenkeel.Consume(lateContext{t.Context()}, evenkeel.ConsumerConfig{
		Brokers: []string{"127.0.0.1:1"}, Topics: []string{"t"},
		Connection: evenkeel.Connection{Dial: func(context.Context, string, string) (net.Conn, error) { return nil, os.ErrDeadlineExceeded }},
	}, failMessage)
	if err != nil {
		t.Errorf("got %v", err)
	}
}

func TestAnIdleConsumerFetchesRarelyAndIsNoSlower(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		handled := make(chan time.Time, 1)
		s.join(evenkeel.ConsumerConfig{}, func(context.Context, evenkeel.Message) error { handled <- time.Now(); return nil })
		time.Sleep(10 * time.Second)
		fetches := countRequests(s.cluster, kmsg.Fetch)
		time.Sleep(100*time.Second + 250*time.Millisecond)
		if n := fetches.Load(); n > 200 {
			s.Errorf("%d fetches in 100 s", n)
		}
		s.write(0, "a")
		written := time.Now()
		if delay := (<-handled).Sub(written); delay > 0 {
			s.Errorf("the record waited for %v", delay)
		}
	})
}

func TestAResumedPartitionDoesNotWaitOutAnIdleFetch(t *testing.T) {
	for _, version := range []int16{11, 14, kmsg.NewPtrFetchRequest().MaxVersion()} {
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(kmsg.Fetch.Int16(), version)
		tellConsumeStory(t, 4, func(s consumeStory) { // 0 and 3 have one leader
			handle, release := s.holdKey("x")
			m := s.join(evenkeel.ConsumerConfig{WindowRecords: 2}, handle)
			s.write(0, "xx")
			time.Sleep(10 * time.Second)
			s.write(0, "a")
			s.write(3, "a") // its answer begins a new fetch
			time.Sleep(10 * time.Millisecond)
			release()
			time.Sleep(150 * time.Millisecond)
			m.wantCalls(0, 0, 1, 2)
		}, kfake.MaxVersions(versions))
	}
}

func TestConsumeTellsBrokersItsRack(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		racks := make(chan string, 1)
		s.cluster.Fake().ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			s.cluster.Fake().DropControl()
			racks <- request.(*kmsg.FetchRequest).Rack
			return nil, nil, false
		})
		s.join(evenkeel.ConsumerConfig{Rack: "east"}, nil)
		if rack := <-racks; rack != "east" {
			s.Errorf("the fetch names the rack %q", rack)
		}
	})
}
