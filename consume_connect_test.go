package evenkeel_test

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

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
