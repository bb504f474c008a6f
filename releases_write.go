package evenkeel

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

var errReleaseNullKey = errors.New("a nil key cannot be released or pinned: records without a key have no home")

// Release frees a key to leave its partition, whatever its state, and returns
// once that is stored and in this view. The payload, such as the key's rule,
// replaces the one that the key has; nil keeps it. Of two releases, the one
// stored last holds.
//
// It waits out an outage for as long as ctx allows. After an error the release
// may or may not be stored. It is safe to repeat.
func (r *Releases) Release(ctx context.Context, key, payload []byte) error {
	return r.callFor(ctx, key, func(ctx context.Context) error {
		if payload == nil {
			return r.changeState(ctx, key, keyReleased)
		}
		_, err := r.write(ctx, key, keyReleased, payload)
		return err
	})
}

// TryRelease is Release for a consumer that has learned a key's payload. It
// reports false, and leaves the key alone, if the key has a payload already or
// [Releases.Pin] has pinned it. If it overtakes a pin that was stored while it
// ran, it pins the key again before it returns.
func (r *Releases) TryRelease(ctx context.Context, key, payload []byte) (released bool, err error) {
	err = r.callFor(ctx, key, func(ctx context.Context) error {
		replaced, err := r.update(ctx, key, func(state keyState, old []byte) (keyState, []byte, bool) {
			released = state != keyPinned && len(old) == 0
			return keyReleased, payload, released
		})
		if state, _ := decodeRelease(replaced); state == keyPinned {
			released = false
			return r.changeState(ctx, key, keyPinned)
		}
		return err
	})
	return released && err == nil, err
}

// Pin calls a key home and keeps it there until the next [Releases.Release],
// also if it has not been released yet. It returns once that is stored and in
// this view. The key keeps its payload, for the records that were spread before
// producers heard.
func (r *Releases) Pin(ctx context.Context, key []byte) error {
	return r.callFor(ctx, key, func(ctx context.Context) error { return r.changeState(ctx, key, keyPinned) })
}

func (r *Releases) callFor(ctx context.Context, key []byte, work func(context.Context) error) error {
	if key == nil {
		return errReleaseNullKey
	}
	return r.call(ctx, work)
}

// changeState writes the key's latest payload again, since compaction will drop
// the record that holds it now.
func (r *Releases) changeState(ctx context.Context, key []byte, want keyState) error {
	var kept []byte
	replaced, err := r.update(ctx, key, func(state keyState, payload []byte) (keyState, []byte, bool) {
		kept = payload
		return want, payload, state != want
	})
	if _, overtaken := decodeRelease(replaced); len(kept) == 0 && len(overtaken) > 0 {
		_, err = r.write(ctx, key, want, overtaken) // records may have been spread under it
	}
	return err
}

// update stores what decide makes of the key's latest state, if it says to.
// Kafka has no conditional write, so another client's record can come between
// the two. replaced is the value that ours followed, or nil if that is too old
// to be such a record.
func (r *Releases) update(ctx context.Context, key []byte, decide func(keyState, []byte) (keyState, []byte, bool)) (replaced []byte, err error) {
	if writer := r.openedWriter(); writer != nil {
		_ = writer.Flush(ctx) // a write whose caller gave up must not land after this one
	}
	watch := r.watches.start(key)
	defer r.watches.stop(watch)
	if err := r.sync(ctx); err != nil {
		return nil, err
	}
	state, payload := keyUnknown, []byte(nil)
	if e := r.view.Load().get(key); e != nil {
		state, payload = e.state, e.payload()
	}
	state, payload, store := decide(state, payload)
	if !store {
		return nil, nil
	}
	offset, err := r.write(ctx, key, state, payload)
	if err != nil {
		return nil, err
	}
	return r.watches.valueBefore(watch, offset), nil
}

func (r *Releases) write(ctx context.Context, key []byte, state keyState, payload []byte) (offset int64, err error) {
	r.mu.Lock()
	unseen := r.progress.next == 0
	r.mu.Unlock()
	if unseen {
		if err := r.prepareTopic(ctx); err != nil {
			return 0, err
		}
	}
	writer, err := r.openWriter(ctx)
	if err != nil {
		return 0, err
	}
	record := Record{Topic: r.topic, Key: key, Value: encodeRelease(state, payload), Partition: To(0)}
	at, err := writer.SendSync(ctx, record)
	// The writer takes a moment to believe in a topic that it has seen deleted.
	for start := time.Now(); errors.Is(err, ErrUnknownTopic) && time.Since(start) < cluster.TopicGrace && sleep.Within(ctx, releasesRetry); {
		at, err = writer.SendSync(ctx, record)
	}
	if err != nil {
		return 0, fmt.Errorf("writing to topic %q: %w", r.topic, err)
	}
	return at.Offset, r.sync(ctx)
}

// prepareTopic creates the topic, or checks the one that someone else created.
func (r *Releases) prepareTopic(ctx context.Context) error {
	if _, err := r.locate(ctx, 1); errors.Is(err, errNoReleasesTopic) {
		return r.create(ctx)
	}
	return r.sync(ctx)
}

func (r *Releases) openedWriter() *Producer {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.writer
}

func (r *Releases) openWriter(ctx context.Context) (*Producer, error) {
	select {
	case r.opening <- struct{}{}:
		defer func() { <-r.opening }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if writer := r.openedWriter(); writer != nil {
		return writer, nil
	}
	writer, err := NewProducer(ctx, ProducerConfig{
		Brokers: r.config.Brokers, Connection: r.config.Connection, Logger: r.config.Logger,
		OnStall:         StallWait,
		DeliveryTimeout: 365 * 24 * time.Hour, // each caller's context sets its own limit
		OnFailure:       func(Result) {},      // SendSync returns it
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.writer = writer
	return writer, err
}
