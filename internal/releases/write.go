package releases

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/outcome"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

var errNullKey = errors.New("a nil key cannot be released or pinned: records without a key have no home")

// Release stores that a key is free to move. A nil payload keeps the one that it has.
func (v *View) Release(ctx context.Context, key, payload []byte) error {
	return v.callFor(ctx, key, func(ctx context.Context) error {
		if payload == nil {
			return v.changeState(ctx, key, keyReleased)
		}
		_, err := v.write(ctx, key, keyReleased, payload)
		return err
	})
}

// TryRelease is Release, unless the key has a payload or is pinned.
func (v *View) TryRelease(ctx context.Context, key, payload []byte) (released bool, err error) {
	err = v.callFor(ctx, key, func(ctx context.Context) error {
		replaced, err := v.update(ctx, key, func(state keyState, old []byte) (keyState, []byte, bool) {
			released = state != keyPinned && len(old) == 0
			return keyReleased, payload, released
		})
		if state, _ := decode(replaced); state == keyPinned {
			released = false
			return v.changeState(ctx, key, keyPinned)
		}
		return err
	})
	return released && err == nil, err
}

// Pin stores that a key must stay at home.
func (v *View) Pin(ctx context.Context, key []byte) error {
	return v.callFor(ctx, key, func(ctx context.Context) error { return v.changeState(ctx, key, keyPinned) })
}

func (v *View) callFor(ctx context.Context, key []byte, work func(context.Context) error) error {
	if key == nil {
		return errNullKey
	}
	return v.call(ctx, work)
}

// changeState writes the key's latest payload again, since compaction will drop
// the record that holds it now.
func (v *View) changeState(ctx context.Context, key []byte, want keyState) error {
	var kept []byte
	replaced, err := v.update(ctx, key, func(state keyState, payload []byte) (keyState, []byte, bool) {
		kept = payload
		return want, payload, state != want
	})
	if _, overtaken := decode(replaced); len(kept) == 0 && len(overtaken) > 0 {
		_, err = v.write(ctx, key, want, overtaken) // records may have been spread under it
	}
	return err
}

// update stores what decide makes of the key's latest state, if it says to.
// Kafka has no conditional write, so another client's record can come between
// the two. replaced is the value that ours followed, or nil if that is too old
// to be such a record.
func (v *View) update(ctx context.Context, key []byte, decide func(keyState, []byte) (keyState, []byte, bool)) (replaced []byte, err error) {
	if writer := v.openedWriter(); writer != nil {
		_ = writer.Flush(ctx) // a write whose caller gave up must not land after this one
	}
	watch := v.watches.start(key)
	defer v.watches.stop(watch)
	if err := v.sync(ctx); err != nil {
		return nil, err
	}
	state, payload := keyUnknown, []byte(nil)
	if e := v.table.Load().get(key); e != nil {
		state, payload = e.state, e.payload()
	}
	state, payload, store := decide(state, payload)
	if !store {
		return nil, nil
	}
	offset, err := v.write(ctx, key, state, payload)
	if err != nil {
		return nil, err
	}
	return v.watches.valueBefore(watch, offset), nil
}

func (v *View) write(ctx context.Context, key []byte, state keyState, payload []byte) (offset int64, err error) {
	v.mu.Lock()
	unseen := v.progress.next == 0
	v.mu.Unlock()
	if unseen {
		if err := v.prepareTopic(ctx); err != nil {
			return 0, err
		}
	}
	writer, err := v.openWriter(ctx)
	if err != nil {
		return 0, err
	}
	value := encode(state, payload)
	offset, err = writer.Write(ctx, key, value)
	// The writer takes a moment to believe in a topic that it has seen deleted.
	for start := time.Now(); errors.Is(err, outcome.ErrUnknownTopic) && time.Since(start) < cluster.TopicGrace && sleep.Within(ctx, retryPause); {
		offset, err = writer.Write(ctx, key, value)
	}
	if err != nil {
		return 0, fmt.Errorf("writing to topic %q: %w", v.topic, err)
	}
	return offset, v.sync(ctx)
}

// prepareTopic creates the topic, or checks the one that someone else created.
func (v *View) prepareTopic(ctx context.Context) error {
	if _, err := v.locate(ctx, false); errors.Is(err, errNoTopic) {
		return v.create(ctx)
	}
	return v.sync(ctx)
}

func (v *View) openedWriter() Writer {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.writer
}

func (v *View) openWriter(ctx context.Context) (Writer, error) {
	select {
	case v.opening <- struct{}{}:
		defer func() { <-v.opening }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if writer := v.openedWriter(); writer != nil {
		return writer, nil
	}
	writer, err := v.config.OpenWriter(ctx)
	v.mu.Lock()
	defer v.mu.Unlock()
	v.writer = writer
	return writer, err
}
