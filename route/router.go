// Package route decides which partition a record goes to.
//
// A key's home is the partition that it hashes to. A pinned key always goes
// there. A free record, one that has no key or whose key may leave home, goes
// to the least loaded partition, and so fills the valleys that pinned keys
// leave. Load is judged in records and in bytes together.
//
// The package does no I/O and reads no clock: time is measured in records.
package route

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
)

// ErrNullKey is the error for a record without a key under [NullRefuse].
var ErrNullKey = errors.New("the record has no key, and null keys are refused")

// Placement is the decision for one record.
type Placement struct {
	Partition int32

	// Reason says why a keyed record was free to leave home, even if it
	// happened to land there.
	Reason Reason

	// Free means that any other partition would do: see [Router.Elsewhere].
	Free bool
}

// MovedHeader is the header that holds the [Reason] of a record that has one.
const MovedHeader = "evenkeel-moved"

// Reason says why a keyed record gave up its place in its key's order.
type Reason uint8

const (
	// NotMoved is for pinned keys and for records without a key.
	NotMoved Reason = iota
	// Released is for a key that [Config.Released] named.
	Released
	// Hot is for a key that overloaded its home.
	Hot
	// All is for any key under [SpreadAll].
	All
	// Rotated is for any key under [RoundRobin] or [Random].
	Rotated
	// Stalled is for a pinned key that was sent to its [Router.StandIn].
	Stalled
)

// The router takes stock after this many records a partition: often at first,
// so that a short job is even too, then seldom enough to cost nothing.
const (
	shortestReview = 16
	longestReview  = 64
)

// Router places the records of one topic. It is not safe for concurrent use.
type Router struct {
	config     Config
	partitions int32

	records    int64   // placed so far
	nextReview int64   // in records
	reviewed   traffic // as of the last review
	moved      int64   // keyed records that were free

	spreader spreader
	hot      *hotKeys // nil unless Spread is SpreadHot
	lag      lagFollower
	zone     zone
	standIns map[int32]*standIns // by home

	rehearsal *Router // nil unless Rehearse is set; it is told all that this one is
}

// New returns a router for a topic. Producers of one topic should seed rng
// differently, so that they do not all pick the same partition at once; nil
// means a random seed.
func New(config Config, partitions int32, rng *rand.Rand) (*Router, error) {
	if err := errors.Join(config.Validate(), config.fits(partitions)); err != nil {
		return nil, err
	}
	if rng == nil {
		rng = rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64()))
	}
	config.Fixed = maps.Clone(config.Fixed)
	if !config.Rehearse {
		return newRouter(config, partitions, rng), nil
	}
	config.Rehearse = false
	rehearsal := newRouter(config, partitions, rng)
	config.Strategy, config.Spread = ByKey, SpreadNone
	r := newRouter(config, partitions, rng)
	r.rehearsal = rehearsal
	return r, nil
}

func newRouter(config Config, partitions int32, rng *rand.Rand) *Router {
	r := &Router{
		config:   config,
		spreader: spreader{rng: rng, strategy: config.Strategy, runLimit: 1},
		standIns: map[int32]*standIns{},
	}
	r.Resize(partitions)
	return r
}

// Route places a record and counts it. Its size is the bytes of its key and
// value. A nil key means no key.
func (r *Router) Route(key []byte, size int) (Placement, error) {
	return r.route(key, size, nowhere)
}

// RouteFrom is Route for a caller that knows the key's home, which takes the
// place of [Config.Hash] and [Config.Func]. A record without a key stays there
// too, unless the config moves keys or says otherwise of null keys.
func (r *Router) RouteFrom(home int32, key []byte, size int) (Placement, error) {
	if !r.has(home) {
		return Placement{}, noSuchPartition(home, r.partitions)
	}
	if key == nil && r.config.NullKeys == NullSpread && !r.config.MovesKeys() {
		if r.rehearsal != nil {
			_, _ = r.rehearsal.route(nil, size, home) // it cannot fail under NullSpread
		}
		r.pin(home, size)
		return Placement{Partition: home}, nil
	}
	return r.route(key, size, home)
}

func (r *Router) route(key []byte, size int, home int32) (Placement, error) {
	if r.rehearsal != nil {
		_, _ = r.rehearsal.route(key, size, home) // it fails only where this one does
	}
	c := &r.config
	if key == nil {
		return r.routeKeyless(size)
	}
	if len(c.Fixed) > 0 {
		if partition, ok := c.Fixed[string(key)]; ok {
			return r.routeFixed(partition, size)
		}
	}
	switch {
	case c.Func != nil && home == nowhere:
		return r.routeByFunc(key, size)
	case c.Strategy != ByKey:
		return r.free(Rotated, size), nil
	case c.Spread == SpreadAll:
		return r.free(All, size), nil
	case c.Spread != SpreadNone && c.Released != nil && c.Released(key):
		return r.free(Released, size), nil
	}
	sum := c.Hash.sum(key)
	if home == nowhere {
		home = int32(sum % uint32(r.partitions))
	}
	if r.hot != nil && r.hot.moves(key, sum, home, size) {
		return r.free(Hot, size), nil
	}
	r.pin(home, size)
	return Placement{Partition: home}, nil
}

func (r *Router) routeKeyless(size int) (Placement, error) {
	switch r.config.NullKeys {
	case NullRefuse:
		return Placement{}, ErrNullKey
	case NullFixed:
		return r.routeFixed(r.config.NullPartition, size)
	default:
		return r.free(NotMoved, size), nil
	}
}

func (r *Router) routeFixed(partition int32, size int) (Placement, error) {
	partition, err := resolve(partition, r.partitions)
	if err != nil {
		return Placement{}, fmt.Errorf("fixed placement: %w", err)
	}
	r.pin(partition, size)
	return Placement{Partition: partition}, nil
}

func (r *Router) routeByFunc(key []byte, size int) (Placement, error) {
	partition := r.config.Func(key, r.partitions)
	if !r.has(partition) {
		return Placement{}, fmt.Errorf("routing function: %w", noSuchPartition(partition, r.partitions))
	}
	r.pin(partition, size)
	return Placement{Partition: partition}, nil
}

func (r *Router) has(partition int32) bool { return partition >= 0 && partition < r.partitions }

func (r *Router) pin(partition int32, size int) {
	load := &r.spreader.loads[partition]
	load.pinned.add(size)
	load.raise(load.pinnedCost, size)
	r.records++
	if r.records >= r.nextReview {
		r.review()
	}
}

func (r *Router) free(reason Reason, size int) Placement {
	partition := r.spreader.place(size, nowhere)
	r.moved += int64(oneIf(reason != NotMoved))
	r.records++
	if r.records >= r.nextReview {
		r.review()
	}
	return Placement{Partition: partition, Reason: reason, Free: true}
}

// review does all the work whose cost grows with the partition count.
func (r *Router) review() {
	n, s, total := int64(r.partitions), &r.spreader, r.total()
	latest := total.minus(r.reviewed)
	s.learnSizes(latest)
	if r.hot != nil {
		r.hot.review(s, latest, total)
	}
	r.zone.review(s, r.records)
	s.fade(memory)
	s.runLimit = r.zone.pace.limitRun(r.lag.pace.limitRun(runFor(r.records / n)))
	r.reviewed = total
	r.nextReview = r.records + n*min(max(r.records/n/8, shortestReview), longestReview)
}

func (r *Router) total() (total traffic) {
	for p := range r.spreader.loads {
		l := &r.spreader.loads[p]
		total = total.plus(l.pinned).plus(l.free)
	}
	return total
}

// Count is [Router.CountSized] for a record of the mean size.
func (r *Router) Count(partition int32) { r.CountSized(partition, int(r.spreader.meanSize)) }

// CountSized notes a record that the caller placed itself, so that spreading
// makes up for it. A partition that the topic lacks is ignored.
func (r *Router) CountSized(partition int32, size int) {
	if r.rehearsal != nil {
		r.rehearsal.CountSized(partition, size)
	}
	if r.has(partition) {
		r.pin(partition, size)
	}
}

// Resize follows a change in the partition count, which gives keys new homes.
// Partitions keep their weights, and new ones start level with the rest. A
// count below 1 is ignored.
func (r *Router) Resize(partitions int32) {
	if partitions < 1 || partitions == r.partitions {
		return
	}
	if r.rehearsal != nil {
		r.rehearsal.Resize(partitions)
	}
	r.partitions = partitions
	r.spreader.resize(partitions)
	r.SetLag(nil, nil)
	r.SetZone(nil, nil)
	if r.config.Spread == SpreadHot {
		r.hot = newHotKeys(r.spreader.loads, r.spreader.rng)
	}
	r.reviewed = r.total()
	r.nextReview = r.records + int64(partitions)*shortestReview
}

// SetWeight gives a partition about the fraction w of its normal share of free
// records: 0 means unavailable and 1, the default, healthy. A partition that
// comes back is not owed what it missed. If none is available, free records go
// to all. Pinned keys ignore weights.
func (r *Router) SetWeight(partition int32, w float64) {
	if r.rehearsal != nil {
		r.rehearsal.SetWeight(partition, w)
	}
	if r.has(partition) {
		r.spreader.setWeight(partition, w)
		r.zone.weighed(&r.spreader, partition)
	}
}

// Elsewhere finds another available partition for a free record that was
// counted on from, and moves its count there. It reports false if there is none.
func (r *Router) Elsewhere(from int32, size int) (int32, bool) {
	s := &r.spreader
	if !s.hasOtherThan(from) {
		return from, false
	}
	if r.has(from) {
		l := &s.loads[from]
		l.raise(-l.freeCost, size)
		l.free = l.free.minus(traffic{1, int64(size)})
	}
	s.endRuns(from)
	return s.place(size, from), true
}

// Imbalance returns the busiest load divided by the mean: 1 is even, and so is
// no load at all.
func Imbalance(loads []int64) float64 {
	var total int64
	for _, load := range loads {
		total += load
	}
	if total == 0 {
		return 1
	}
	return float64(slices.Max(loads)) * float64(len(loads)) / float64(total)
}
