package sidecar

import (
	"sync"
	"testing"
	"time"
)

// A cluster that is slow everywhere has no stalled partition, so nothing goes to the spool by itself.
func TestStoppingAnswersFromTheSpoolWhatASlowClusterHasNot(t *testing.T) {
	for _, waited := range []time.Duration{100 * time.Millisecond, 3 * time.Second, 5 * time.Second} {
		play(t, spooling(t, 0), func(s *scene) {
			w := s.connect()
			for delay := 125 * time.Millisecond; delay <= 8*time.Second; delay *= 2 {
				for id := range int32(3) {
					s.Delay(id, delay)
				}
				w.warmUp()
				time.Sleep(time.Minute)
			}
			request := produce(numbered.batch(0, 0, "a"), numbered.batch(1, 0, "b"), numbered.batch(2, 0, "c"))
			request.TimeoutMillis = 5000
			w.send(request)
			time.Sleep(waited)
			askedAgain := waited > 4*time.Second
			if askedAgain {
				w.expect(errStillOut, errStillOut, errStillOut)
			}
			var stopping sync.WaitGroup
			defer stopping.Wait()
			stopping.Go(s.stop)
			if askedAgain { // The next process would not recognise this retry.
				time.Sleep(time.Second)
				w.send(request)
			}
			w.expect(ok, ok, ok)
			stopping.Wait()

			for id := range int32(3) {
				s.Heal(id)
			}
			s.start()
			time.Sleep(10 * time.Second)
			s.wantStored("- - - - - - - a", "- - - - - - - b", "- - - - - - - c")
		})
	}
}
