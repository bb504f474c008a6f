// Package topics makes routers fit other clients' partitioners, which run on
// many goroutines and learn the partition count with each record.
package topics

import (
	"slices"
	"sync"
	"time"

	"github.com/evenkeel/evenkeel/adapters"
	"github.com/evenkeel/evenkeel/route"
)

const reportInterval = 10 * time.Second

// Configs says how each topic is routed.
type Configs struct {
	hash    route.Hash
	spreads map[string]adapters.Spread
}

func NewConfigs(hash route.Hash, spreads []adapters.Spread) Configs {
	c := Configs{hash, map[string]adapters.Spread{}}
	for _, s := range spreads {
		c.spreads[s.Topic] = s
	}
	return c
}

// NewRouter returns a router for a topic, which pins every key unless the
// topic was named.
func (c Configs) NewRouter(topic string) *Router {
	s := c.spreads[topic]
	config := route.Config{Hash: c.hash, Released: s.Released}
	if s.Hot {
		config.Spread = route.SpreadHot
	} else if s.Released != nil {
		config.Spread = route.SpreadReleased
	}
	config.Rehearse = s.Rehearse && config.MovesKeys()
	return &Router{config: config, report: s.Report, reportedAt: time.Now()}
}

// Router is safe for concurrent use.
type Router struct {
	config route.Config
	report func(route.Report) // may be nil

	mu         sync.Mutex
	router     *route.Router // nil until the partition count is known
	reportedAt time.Time
}

// Route fails only for an unknown hash or a topic without partitions.
func (r *Router) Route(key []byte, size int, partitions int32) (route.Placement, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.router == nil {
		router, err := route.New(r.config, partitions, nil)
		if err != nil {
			return route.Placement{}, err
		}
		r.router = router
	}
	r.router.Resize(partitions)
	if r.report != nil && time.Since(r.reportedAt) >= reportInterval {
		r.reportedAt = time.Now()
		r.report(r.router.Report())
	}
	return r.router.Route(key, size)
}

// Without returns headers less those that match. Callers often share one slice
// between records, so it is never changed in place.
func Without[Header any](headers []Header, match func(Header) bool) []Header {
	if !slices.ContainsFunc(headers, match) {
		return headers
	}
	return slices.DeleteFunc(slices.Clone(headers), match)
}

// IsMark reports whether a header's name is one that only routing may set.
func IsMark(name string) bool { return name == route.MovedHeader || name == route.MovedForHeader }
