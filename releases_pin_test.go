package evenkeel_test

import (
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestTryReleaseLeavesPinsAndPayloadsAlone(t *testing.T) {
	tellReleaseStory(t, func(s releaseStory) {
		learner, operator := s.open(), s.open()
		s.must(operator.Pin(s.Context(), []byte("pinned early")))
		s.release(operator, "ruled", "old")
		s.must(operator.Pin(s.Context(), []byte("freed")))
		s.release(operator, "freed", "")
		for key, want := range map[string]bool{"pinned early": false, "ruled": false, "freed": true, "unheard of": true} {
			if released, err := learner.TryRelease(s.Context(), []byte(key), []byte("new")); released != want || err != nil {
				s.Errorf("TryRelease(%q) = %v, %v", key, released, err)
			}
		}
		s.want(s.open(), map[string]string{"pinned early": "pinned ", "ruled": "old", "freed": "new", "unheard of": "new"})
	})
}

// beforeNextWrite runs rival while the broker holds the next produce request.
func (s releaseStory) beforeNextWrite(rival func() error) {
	fake := s.cluster.Fake()
	var held atomic.Bool
	fake.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		if held.Swap(true) {
			return nil, nil, false
		}
		fake.SleepControl(func() {
			if err := rival(); err != nil {
				s.Error(err)
			}
		})
		return nil, nil, false
	})
}

func TestAPinOutlastsATryReleaseThatItRaces(t *testing.T) {
	for name, pinLandsFirst := range map[string]bool{"pin first": true, "release first": false} {
		t.Run(name, func(t *testing.T) {
			tellReleaseStory(t, func(s releaseStory) {
				learner, operator, key := s.open(), s.open(), []byte("k")
				var released bool
				first := func() error { return operator.Pin(s.Context(), key) }
				second := func() (err error) {
					released, err = learner.TryRelease(s.Context(), key, []byte("rule"))
					return err
				}
				if !pinLandsFirst {
					first, second = second, first
				}
				s.beforeNextWrite(first)
				s.must(second())
				if released == pinLandsFirst {
					s.Errorf("TryRelease reported %v", released)
				}
				s.want(s.open(), map[string]string{"k": "pinned rule"})
			})
		})
	}
}
