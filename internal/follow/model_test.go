package follow

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"time"
)

// history is a random life of a log. The model is the list of the lines that were written.
type history struct {
	*story
	random *rand.Rand

	written, read []string
	half          string // the rest of a line that is being written
	saved         int    // of read
	rotated       int
}

func (h *history) writeLines() {
	text := h.half
	for range h.random.IntN(20) {
		line := fmt.Sprint(len(h.written), " ", strings.Repeat("x", h.random.IntN(1<<h.random.IntN(12))))
		h.written, text = append(h.written, line), text+line+"\n"
	}
	cut := len(text)
	if h.random.IntN(3) == 0 {
		cut -= h.random.IntN(min(len(text), 3) + 1)
	}
	h.write("app.log", text[:cut])
	h.half = text[cut:]
}

// rotate does as logrotate does, and lets the follower run between its steps.
func (h *history) rotate() {
	h.write("app.log", h.half)
	h.half = ""
	for n := h.rotated; n > 0; n-- {
		for _, ending := range []string{"", ".gz"} {
			_ = os.Rename(h.path(fmt.Sprint("app.log.", n, ending)), h.path(fmt.Sprint("app.log.", n+1, ending))) // Only one is there.
		}
	}
	if h.rotated++; h.random.IntN(2) == 0 {
		h.rename("app.log", "app.log.1")
		h.readSome()
		h.write("app.log", "")
	} else {
		h.copy("app.log", "app.log.1")
		h.readSome()
		h.truncate("app.log")
	}
	if h.readSome(); h.random.IntN(2) == 0 {
		h.compress("app.log.1")
	}
}

func (h *history) readSome() {
	if h.follower != nil && h.random.IntN(2) == 0 {
		h.read = append(h.read, h.take(h.random.IntN(30))...)
	}
}

func (h *history) step() {
	switch choice := h.random.IntN(12); {
	case choice < 4:
		h.writeLines()
	case choice < 6:
		h.rotate()
	case choice == 6:
		time.Sleep(quietFor)
	case h.follower == nil:
		h.start()
	case choice < 10:
		h.readSome()
	case choice == 10:
		h.stop()
		h.saved = len(h.read)
	default:
		h.crash()
		h.read = h.read[:h.saved] // What was read since the last save comes again.
	}
}

func TestEveryLineComesOnceAndInOrderWhateverHappens(t *testing.T) {
	seeds := uint64(12)
	if os.Getenv("EVENKEEL_FULL") != "" {
		seeds = 1500
	}
	for seed := range seeds {
		tell(t, func(s *story) {
			h := &history{story: s, random: rand.New(rand.NewPCG(seed, 0))}
			h.write("app.log", "")
			h.start()
			for range 60 {
				h.step()
			}
			if h.write("app.log", h.half); h.follower == nil {
				h.start()
			}
			h.read = append(h.read, h.take(1<<30)...)
			same := 0
			for same < min(len(h.read), len(h.written)) && h.read[same] == h.written[same] {
				same++
			}
			if same < max(len(h.read), len(h.written)) || strings.Contains(h.said.String(), "can no longer") {
				s.Fatalf("seed %d: after %d of %d lines came %.4q\n%s", seed, same, len(h.written), h.read[same:], &h.said)
			}
		})
	}
}
