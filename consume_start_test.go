package evenkeel_test

import (
	"testing"
	"time"

	"github.com/evenkeel/evenkeel"
)

func TestConsumeStartsWhileMostBrokersAreSilent(t *testing.T) {
	for range 5 { // A client that is shared among the brokers would choose them at random.
		for _, config := range []evenkeel.ConsumerConfig{{DeadLetterTopic: "dead"}, {DeadLetterTopic: "dead", TopicPattern: "i.*"}} {
			tellConsumeStory(t, 1, func(s consumeStory) {
				s.write(0, "a")
				s.cluster.BlackHole(1)
				s.cluster.BlackHole(2)
				m := s.join(config, nil)
				time.Sleep(time.Minute)
				s.cluster.Heal(1)
				s.cluster.Heal(2)
				m.awaitHandled(1)
				s.must(m.stop())
			})
		}
	}
}
