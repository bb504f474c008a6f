package delivery

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const checkpointGap = 200 * time.Millisecond

// resumePoint knows a line before which every record is acknowledged or spooled.
// A record that fails does not know its line, and a receipt for each would slow
// the input down. So now and then it notes the line in hand, and flushes.
type resumePoint struct {
	wanted atomic.Bool
	noted  chan input.Place
	safe   atomic.Pointer[input.Place]
}

// newResumePoint follows the producer until ctx ends or a record fails.
func newResumePoint(ctx context.Context, producer *evenkeel.Producer, linger time.Duration) *resumePoint {
	r := &resumePoint{noted: make(chan input.Place, 1)}
	r.wanted.Store(true)
	go func() {
		for {
			select {
			case <-ctx.Done():
				return
			case place := <-r.noted:
				if producer.Flush(ctx) != nil {
					return
				}
				r.safe.Store(&place)
				// A flush cuts batches short, so it is rare beside the linger that the user chose.
				sleep.Within(ctx, max(checkpointGap, 10*linger))
				r.wanted.Store(true)
			}
		}
	}()
	return r
}

// reach is called before the record of a line is sent.
func (r *resumePoint) reach(file string, line int64) {
	if r.wanted.Load() {
		r.wanted.Store(false)
		r.safe.CompareAndSwap(nil, &input.Place{File: file, Line: line})
		r.noted <- input.Place{File: file, Line: line}
	}
}

// explain is for a run in which accepted records failed. It takes back what
// inputErr says of the line where the input stopped, since earlier ones are missing too.
func (r *resumePoint) explain(inputErr error) error {
	safe := r.safe.Load()
	if safe == nil {
		return inputErr
	}
	if stopped, ok := errors.AsType[*notSentError](inputErr); ok {
		stopped.afterFailures = true
	}
	return errors.Join(inputErr, fmt.Errorf("to lose nothing, send again from %s line %d; some records after it will then be stored twice", safe.File, safe.Line))
}
