// Package push hands records to an HTTP service. Its handlers turn replies into
// the consumer's outcomes, and the consumer does the rest: key order, retries,
// outages, dead letters and commits. docs/push.md is the contract.
package push

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/recordjson"
)

// Pusher sends records to one address. It is safe for use by many goroutines.
type Pusher struct {
	json     bool
	client   *client
	headers  ownHeaders
	releases releaseViews
}

// New checks the config, and connects to nothing. The caller closes the pusher.
func New(config Config) (*Pusher, error) {
	address, err := parseURL(config.URL)
	if err != nil {
		return nil, err
	}
	p := &Pusher{json: config.JSON, client: newClient(address, config.TLS, cmp.Or(config.Timeout, DefaultTimeout))}
	p.releases.config = config.Consumer
	p.releases.config.Logger = cmp.Or(config.Consumer.Logger, slog.Default())
	p.headers.sources, p.headers.address = config.Headers, address
	return p, p.headers.load()
}

// FollowReleases loads the releases of topics, so that their first records
// carry their payloads. Any other topic's are loaded when they first matter.
func (p *Pusher) FollowReleases(ctx context.Context, topics []string) error {
	for _, topic := range topics {
		if _, err := p.releases.open(ctx, topic); err != nil {
			return err
		}
	}
	return nil
}

// Released reports whether a key is known to be released, and is meant for
// [evenkeel.ConsumerConfig.Released]. Such a key's records carry its payload.
func (p *Pusher) Released(topic string, key []byte) bool {
	view, _ := p.releases.opened(topic)
	return view != nil && view.Released(key)
}

// Close must follow the last call of a handler.
func (p *Pusher) Close() {
	p.client.close()
	p.releases.close()
}

// Handle posts one record.
func (p *Pusher) Handle(ctx context.Context, m evenkeel.Message) error {
	payload, err := p.releases.payloadOf(ctx, &m)
	if err != nil {
		return releasesFailure(err)
	}
	r := newRequest(p.headers.current.Load(), m.Topic)
	defer r.free()
	r.addPosition(&m)
	if p.json {
		r.json = recordjson.AppendPushed(r.json, m, payload)
		r.addJSON()
	} else if err := r.addContent(&m, payload); err != nil {
		return evenkeel.Permanent(err)
	}
	release, err := p.post(ctx, r, m.Topic)
	if release != nil {
		p.releaseOne(ctx, &m, release)
	}
	return err
}

// HandleBatch posts records of one partition as a JSON array.
func (p *Pusher) HandleBatch(ctx context.Context, batch []evenkeel.Message) error {
	r := newRequest(p.headers.current.Load(), batch[0].Topic)
	defer r.free()
	separator := byte('[')
	for i := range batch {
		payload, err := p.releases.payloadOf(ctx, &batch[i])
		if err != nil {
			return releasesFailure(err)
		}
		r.json, separator = recordjson.AppendPushed(append(r.json, separator), batch[i], payload), ','
	}
	r.json = append(r.json, ']')
	r.addNumber("Evenkeel-Records", int64(len(batch)))
	r.addJSON()
	release, err := p.post(ctx, r, batch[0].Topic)
	if release != nil {
		p.releaseMany(ctx, batch, release)
	}
	return err
}

// releasesFailure keeps a fault of the releases topic from counting against a record.
func releasesFailure(err error) error {
	return evenkeel.Unavailable(fmt.Errorf("reading a released key's payload: %w", err))
}

// post returns the body of a reply that accepts the records and releases keys, and otherwise nil.
func (p *Pusher) post(ctx context.Context, r *request, topic string) (release []byte, err error) {
	answer, err := p.client.do(ctx, r.text)
	switch {
	case err != nil:
		return nil, transportFailure(err)
	case answer.status/100 != 2:
		if answer.status == http.StatusUnauthorized || answer.status == http.StatusForbidden {
			p.headers.reload()
		}
		return nil, failureOf(answer.status, answer.header, p.headers.hide(string(answer.body)), time.Now())
	case !asksForRelease(answer.header):
		return nil, nil
	case answer.bodyErr != nil:
		p.releases.warnUnreleased(topic, answer.bodyErr)
		return nil, nil
	}
	return notNil(answer.body), nil
}

// asksForRelease is strict, since a release gives up its key's order.
func asksForRelease(reply http.Header) bool {
	value := reply[releaseHeader]
	return len(value) == 1 && (value[0] == "1" || strings.EqualFold(value[0], "true"))
}
