package health

import (
	"testing"
	"time"
)

// replies gives s one reply every 10 ms, among brokers that take 1 ms.
func replies(s *Speed, now *time.Time, n int, latency time.Duration) {
	for range n {
		if *now = now.Add(10 * time.Millisecond); s.Add(*now, latency) {
			s.Judge(*now, []time.Duration{time.Millisecond, time.Millisecond})
		}
	}
}

func TestPausesDoNotMakeABrokerSlow(t *testing.T) {
	s, now := new(Speed), time.Unix(1, 0)
	for range 100 {
		replies(s, &now, 40, 150*time.Millisecond)
		if s.Weight() < 1 {
			t.Fatalf("the weight is %v", s.Weight())
		}
		replies(s, &now, 3, time.Millisecond)
	}
}

func TestSlowBrokerLosesItsShareAndRegainsIt(t *testing.T) {
	s, now := new(Speed), time.Unix(1, 0)
	if replies(s, &now, 70, 20*time.Millisecond); s.Weight() != 1.0/64 {
		t.Errorf("after 0.7 s of slowness the weight is %v", s.Weight())
	}
	if replies(s, &now, 40, time.Millisecond); s.Weight() != 1 {
		t.Errorf("after 0.4 s of health the weight is %v", s.Weight())
	}
}
