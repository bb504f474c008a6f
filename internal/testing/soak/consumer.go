package soak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
	"github.com/evenkeel/evenkeel/route"
)

// condition is the state of what the handlers depend on. It is passed in a file.
type condition = int32

const (
	working     condition = iota // but bad records are refused
	unavailable                  // and the handler says so
	failing                      // with plain errors
	fixed                        // bad records are taken too

	conditionFile = "dependency"
)

// setCondition writes one byte in place, so that no reader sees half of it.
func (r *run) setCondition(c condition) error {
	f, err := os.OpenFile(filepath.Join(r.Dir, conditionFile), os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write([]byte{byte(c)})
	return errors.Join(err, f.Close())
}

var (
	errOnce        = errors.New("this record always fails once")
	errBad         = errors.New("this record is bad")
	errUnavailable = errors.New("the dependency is unavailable")
	errFailing     = errors.New("the dependency has failed")
)

// worker is a child that consumes.
type worker struct {
	*child
	releases   *evenkeel.Releases
	condition  atomic.Int32
	failedOnce sync.Map // by ID
}

// job is a record as any kind of handler gets it.
type job struct {
	id        history.ID
	partition int32
	offset    int64
}

func (c *child) consume(ctx context.Context) (err error) {
	w := &worker{child: c}
	if w.releases, err = c.openReleases(""); err != nil {
		return err
	}
	defer w.releases.Close()
	var helpers sync.WaitGroup
	defer helpers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	w.readCondition()
	helpers.Go(func() { w.releaseAndPin(ctx) })
	helpers.Go(func() {
		for sleep.Within(ctx, 100*time.Millisecond) {
			w.readCondition()
		}
	})

	config := evenkeel.ConsumerConfig{
		Brokers: c.Access.Brokers, Group: group, Topics: []string{topic}, DeadLetterTopic: deadTopic,
		Connection: tapCommits(c.Access.connection(), func(partition int32, offset int64) {
			c.noteAt(history.Committing, uint64(time.Now().UnixMilli()), partition, offset)
		}),
		SessionTimeout: 6 * time.Second,
		DrainTimeout:   500 * time.Millisecond,
		CommitInterval: c.setup.linger(),
		Backoff:        50 * time.Millisecond,
	}
	// A consumer is right not to start while no broker answers.
	for err = w.run(ctx, config); foundNoBroker(err); err = w.run(ctx, config) {
		slog.Warn("the start has failed, and is tried again", "cause", err)
		if !sleep.Within(ctx, time.Second) {
			return nil
		}
	}
	// A stop among faults may not reach the coordinator. The last stop must.
	if err != nil && ctx.Err() != nil && time.Until(c.deadline) <= hurry && strings.Contains(err.Error(), "was not committed within") {
		slog.Warn("the last commit has failed", "cause", err)
		return nil
	}
	return err
}

func foundNoBroker(err error) bool {
	return err != nil && (strings.HasPrefix(err.Error(), "cannot connect to") || strings.Contains(err.Error(), "cannot reach the cluster"))
}

func (w *worker) run(ctx context.Context, config evenkeel.ConsumerConfig) error {
	switch w.Client {
	case batchConsumer:
		return evenkeel.ConsumeBatches(ctx, config, w.handle)
	case pushConsumer:
		return w.push(ctx, config)
	}
	return evenkeel.Consume(ctx, config, func(ctx context.Context, m evenkeel.Message) error { return w.handle(ctx, []evenkeel.Message{m}) })
}

func (w *worker) readCondition() {
	if state, _ := os.ReadFile(filepath.Join(w.Dir, conditionFile)); len(state) == 1 {
		if now := condition(state[0]); w.condition.Swap(now) != now && now == failing {
			w.note(history.Guessing, 0)
		}
	}
}

func (w *worker) handle(ctx context.Context, batch []evenkeel.Message) error {
	jobs := make([]job, 0, 1)
	for _, m := range batch {
		jobs = append(jobs, job{history.IDOf(m.Value), m.Partition, m.Offset})
		if reason, _ := m.Moved(); reason != route.Released {
			continue
		}
		payload, err := w.releases.Fetch(ctx, m.Key)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err != nil || !bytes.Equal(payload, m.Key) {
			return evenkeel.Fatal(errors.Join(fmt.Errorf("the spread key %q has the payload %q", m.Key, payload), err))
		}
	}
	switch err := w.work(ctx, jobs); {
	case errors.Is(err, errBad):
		return evenkeel.Permanent(err)
	case errors.Is(err, errUnavailable):
		return evenkeel.Unavailable(err)
	default:
		return err
	}
}

// work does all of the jobs or none, as a transaction would. It is now and then
// slow or fails, so that records finish out of order.
func (w *worker) work(ctx context.Context, jobs []job) error {
	state := w.condition.Load()
	switch state {
	case unavailable:
		return errUnavailable
	case failing:
		if len(jobs) == 1 { // only a record that is alone can be blamed
			w.noteAt(history.Failed, 0, jobs[0].partition, jobs[0].offset)
		}
		return errFailing
	}
	for _, j := range jobs {
		switch draw := w.scenario.Draw(j.id) >> 40; {
		case w.scenario.Bad(j.id) && state != fixed:
			return errBad
		case draw%20_000 == 0:
			if _, failed := w.failedOnce.LoadOrStore(j.id, true); !failed {
				return errOnce
			}
		case draw%20_000 == 1 && !sleep.Within(ctx, 100*time.Millisecond), draw%200_000 == 2 && !sleep.Within(ctx, time.Second):
			return nil // unfinished: the result of a cancelled handler must not count
		}
	}
	for _, j := range jobs {
		w.noteAt(history.Handled, uint64(j.id), j.partition, j.offset)
	}
	return nil
}

// releaseAndPin plays with some busy keys of every producer, and leaves the rest pinned.
func (w *worker) releaseAndPin(ctx context.Context) {
	random := rand.New(rand.NewPCG(w.Seed, uint64(history.NewID(w.Client, w.Life, 0))))
	for sleep.Within(ctx, time.Second) {
		key := history.NewKey(random.IntN(producers), 1+2*random.IntN(4))
		var err error
		if name := key.Append(nil); w.releases.Released(name) {
			err = w.releases.Pin(ctx, name)
		} else {
			w.note(history.Releasing, uint64(key))
			err = w.releases.Release(ctx, name, name)
		}
		if err != nil && ctx.Err() == nil {
			slog.Warn("a release or a pin has failed", "cause", err)
		}
	}
}
