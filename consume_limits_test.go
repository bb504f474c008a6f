package evenkeel_test

import (
	"context"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel"
)

func TestConsumeGoesOnPastABacklogThatDoesNotFillTheWindow(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		handle, _ := s.holdKey("s")
		m := s.join(evenkeel.ConsumerConfig{WindowRecords: 10, Concurrency: 2}, handle)
		s.write(0, "sssabcdessssss")
		m.awaitHandled(5)
		s.write(0, "abc")
		m.awaitHandled(8)
	})
}

func TestConsumeKeepsNoGoroutineForEachFailedRecord(t *testing.T) {
	const records = 3000
	for name, handle := range map[string]messageHandler{"between attempts": failMessage, "dead-letter topic down": refuseMessage} {
		t.Run(name, func(t *testing.T) {
			tellConsumeStory(t, 1, func(s consumeStory) {
				sick := s.isolateDeadLetters()
				m := s.join(evenkeel.ConsumerConfig{DeadLetterTopic: "dead", Backoff: 20 * time.Second, MaxAttempts: 2, BlameRecords: true}, handle)
				m.awaitPartitions(1)
				s.cluster.Kill(sick)
				before := runtime.NumGoroutine()
				s.write(0, strings.Repeat("-", records))
				s.await("every record to fail", func() bool { return len(m.offsets(0)) == records })
				if more := runtime.NumGoroutine() - before; more > records/2 {
					s.Errorf("%d records keep %d goroutines", records, more)
				}
				s.cluster.Heal(sick)
				s.awaitCommit(0, records)
				if got := m.monitor.Stats().DeadLettered; got != records {
					s.Errorf("%d dead letters", got)
				}
			})
		})
	}
}

func TestConsumeLetsGoOfTheFetchOfAFailedRecord(t *testing.T) {
	tellConsumeStory(t, 1, func(s consumeStory) {
		s.write(0, "x")
		var values []*byte
		s.must(s.join(evenkeel.ConsumerConfig{StopAtEnd: true}, func(_ context.Context, m evenkeel.Message) error {
			if values = append(values, &m.Value[0]); m.Attempt == 1 {
				return errBadMessage
			}
			return nil
		}).wait())
		if values[0] == values[1] {
			s.Error("the record waited for its retry inside its fetch")
		}
	})
}
