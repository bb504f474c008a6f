package push

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/recordjson"
	"github.com/evenkeel/evenkeel/route"
)

const (
	// releaseHeader marks a reply whose body releases keys.
	releaseHeader = "Evenkeel-Release"

	// maxHeaderPayloadBytes is a payload's limit once it is encoded. Common
	// servers refuse a header line of 8 KiB, and so every later record of its key.
	maxHeaderPayloadBytes = 7 << 10

	// A reply waits for its release, so that the key's next record has the
	// payload. After a failure, replies do not try for a while: keys just stay home.
	releaseTimeout = 5 * time.Second
	releaseRest    = 30 * time.Second

	releasesAtOnce = 32
)

// releaseViews follows the releases of the topics that are being pushed.
type releaseViews struct {
	config evenkeel.ConsumerConfig

	opening sync.Mutex
	views   sync.Map // from a topic to its *evenkeel.Releases, which is nil if it may not be read

	restUntil, warnedAt atomic.Int64 // in nanoseconds since 1970
}

// opened returns nil unless the topic's releases are being followed.
func (v *releaseViews) opened(topic string) (view *evenkeel.Releases, tried bool) {
	found, tried := v.views.Load(topic)
	view, _ = found.(*evenkeel.Releases)
	return view, tried
}

// open returns nil, and no error, to a client that may not read the releases:
// most services use none, and must not need that right.
func (v *releaseViews) open(ctx context.Context, topic string) (*evenkeel.Releases, error) {
	if view, tried := v.opened(topic); tried {
		return view, nil
	}
	v.opening.Lock()
	defer v.opening.Unlock()
	if view, tried := v.opened(topic); tried {
		return view, nil
	}
	view, err := evenkeel.OpenReleases(ctx, evenkeel.ReleasesConfig{
		Brokers: v.config.Brokers, Connection: v.config.Connection, Logger: v.config.Logger, Topic: topic,
	})
	if err != nil && !errors.Is(err, kerr.TopicAuthorizationFailed) && len(evenkeel.ReleasesTopic(topic)) <= maxTopicName {
		return nil, err
	}
	v.views.Store(topic, view)
	return view, nil
}

// maxTopicName is Kafka's limit. A topic whose name is close to it can have no releases.
const maxTopicName = 249

func (v *releaseViews) close() {
	for _, view := range v.views.Range {
		if view := view.(*evenkeel.Releases); view != nil {
			view.Close()
		}
	}
}

// payloadOf returns nil unless the record's key is or was released. It waits
// for the cluster only if a producer knew of a release that we have not seen.
func (v *releaseViews) payloadOf(ctx context.Context, m *evenkeel.Message) ([]byte, error) {
	if m.Key == nil {
		return nil, nil
	}
	if view, _ := v.opened(m.Topic); view != nil {
		if payload, released := view.Lookup(m.Key); released || len(payload) > 0 {
			return notNil(payload), nil
		}
	}
	if reason, _ := m.Moved(); reason != route.Released {
		return nil, nil
	}
	view, err := v.open(ctx, m.Topic)
	if err != nil {
		return nil, err
	}
	if view == nil {
		v.warn("a released key's record goes without its payload", m.Topic, errMayNotRead)
		return nil, nil
	}
	payload, err := view.Fetch(ctx, m.Key)
	if errors.Is(err, evenkeel.ErrNeverReleased) {
		return nil, nil
	}
	return notNil(payload), err
}

var errMayNotRead = errors.New("this client may not read the topic's releases")

func notNil(payload []byte) []byte {
	if payload == nil {
		return []byte{}
	}
	return payload
}

// release never fails a record, which the service has accepted. The key's next
// record comes without a payload, and the service can then ask again.
func (v *releaseViews) release(ctx context.Context, topic string, key, payload []byte) {
	if time.Now().UnixNano() < v.restUntil.Load() {
		return
	}
	limited, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	view, err := v.open(limited, topic)
	if view == nil {
		err = cmp.Or(err, errMayNotRead)
	} else if held, released := view.Lookup(key); len(held) == 0 && (!released || len(payload) > 0) {
		_, err = view.TryRelease(limited, key, payload)
	}
	if err == nil || ctx.Err() != nil {
		return
	}
	if !errors.Is(err, evenkeel.ErrTooLarge) {
		v.restUntil.Store(time.Now().Add(releaseRest).UnixNano())
	}
	v.warnUnreleased(topic, err)
}

func (v *releaseViews) warnUnreleased(topic string, cause error) {
	v.warn("a reply could not release its key", topic, cause)
}

// warn writes a line a minute at most.
func (v *releaseViews) warn(message, topic string, cause error) {
	now, last := time.Now().UnixNano(), v.warnedAt.Load()
	if now-last >= int64(time.Minute) && v.warnedAt.CompareAndSwap(last, now) {
		v.config.Logger.Warn(message, "topic", topic, "cause", cause)
	}
}

// releaseOne obeys the reply to one record, whose body is the payload.
func (p *Pusher) releaseOne(ctx context.Context, m *evenkeel.Message, payload []byte) {
	switch encoded := len(appendEscaped(nil, payload)); {
	case m.Key == nil:
		p.releases.warnUnreleased(m.Topic, errors.New("the record has no key"))
	case !p.json && encoded > maxHeaderPayloadBytes:
		p.releases.warnUnreleased(m.Topic, fmt.Errorf("its payload needs %d bytes in a header, and the limit is %d: send records as JSON", encoded, maxHeaderPayloadBytes))
	default:
		p.releases.release(ctx, m.Topic, m.Key, payload)
	}
}

// releaseMany obeys the reply to a batch, whose body lists keys with their
// payloads as values. It can release only keys that the batch holds.
func (p *Pusher) releaseMany(ctx context.Context, batch []evenkeel.Message, body []byte) {
	topic := batch[0].Topic // A batch is of one partition.
	var entries []json.RawMessage
	if err := json.Unmarshal(body, &entries); err != nil {
		p.releases.warnUnreleased(topic, fmt.Errorf(`want a list such as [{"key":"k","value":"payload"}]: %w`, err))
		return
	}
	inBatch := map[string]bool{}
	for i := range batch {
		if key := batch[i].Key; key != nil {
			inBatch[string(key)] = true
		}
	}
	var releasing errgroup.Group
	releasing.SetLimit(releasesAtOnce)
	for _, entry := range entries {
		asked, err := new(recordjson.Decoder).Decode(entry)
		if err == nil && (asked.Key == nil || !inBatch[string(asked.Key)]) {
			err = errors.New("the key is not in the batch")
		}
		if err != nil {
			p.releases.warnUnreleased(topic, err)
			continue
		}
		releasing.Go(func() error {
			p.releases.release(ctx, topic, asked.Key, asked.Value)
			return nil
		})
	}
	_ = releasing.Wait() // A release reports its own failure.
}
