package skew

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/evenkeel/evenkeel/route"
)

// Limits of [Options].
const (
	MaxPartitions   = 100_000
	MaxAlternatives = 5
	MaxTop          = 1000
)

// Options say what to work out.
type Options struct {
	// Hash places the keys. Nil means murmur2 for a file, and for a topic the
	// one that its producers turn out to use.
	Hash *route.Hash

	// Alternatives are other partition counts to predict. The default is twice
	// and four times the present one.
	Alternatives []int32

	// Top is the number of keys to list.
	Top int

	// Zones, if given, has the zone of each partition's leader. A topic has its own.
	Zones []string
}

// Validate reports every option that is out of range.
func (o Options) Validate() error {
	var problems []error
	if o.Top < 1 || o.Top > MaxTop {
		problems = append(problems, fmt.Errorf("cannot list the top %d keys: choose from 1 to %d", o.Top, MaxTop))
	}
	if len(o.Alternatives) > MaxAlternatives {
		problems = append(problems, fmt.Errorf("cannot predict more than %d other partition counts at once", MaxAlternatives))
	}
	for _, partitions := range o.Alternatives {
		problems = append(problems, checkPartitions(partitions))
	}
	return errors.Join(problems...)
}

func checkPartitions(partitions int32) error {
	if partitions < 1 || partitions > MaxPartitions {
		return fmt.Errorf("cannot use %d partitions: choose from 1 to %d", partitions, MaxPartitions)
	}
	return nil
}

// Counter takes records in the order of sending, in fixed memory, and reports
// where a producer would put them.
type Counter struct {
	hash route.Hash
	top  int
	seed maphash.Seed
	keys keyTable

	partitions                  []Partition // records with a key
	records, unkeyed, emptyKeys int64

	layouts  []trial // every key pinned: at the present partition count, then at the alternatives
	hot      trial
	hotKeys  int
	zoned    *zonedTrial // nil without zones
	timeline timeline
}

// NewCounter counts for a topic of so many partitions.
func NewCounter(partitions int32, options Options) (*Counter, error) {
	if err := errors.Join(checkPartitions(partitions), options.Validate()); err != nil {
		return nil, err
	}
	c := &Counter{top: options.Top, seed: maphash.MakeSeed(), partitions: make([]Partition, partitions), timeline: newTimeline()}
	if options.Hash != nil {
		c.hash = *options.Hash
	}
	if err := (route.Config{Hash: c.hash}).Validate(); err != nil {
		return nil, err
	}
	counts := []int32{partitions}
	if len(options.Alternatives) == 0 {
		counts = append(counts, 2*partitions, 4*partitions)
	}
	for _, n := range options.Alternatives {
		if !slices.Contains(counts, n) {
			counts = append(counts, n)
		}
	}
	for _, n := range counts {
		c.layouts = append(c.layouts, newTrial(route.Config{Hash: c.hash}, n))
	}
	hot := route.Config{Hash: c.hash, Spread: route.SpreadHot}
	c.hot, c.zoned = newTrial(hot, partitions), newZonedTrial(hot, options.Zones)
	return c, nil
}

// Add counts a record whose key and value take size bytes. A nil key means none.
func (c *Counter) Add(key []byte, size int) { c.add(key, c.id(key), size) }

func (c *Counter) add(key []byte, id uint64, size int) {
	moved := c.hot.route(key, size).Reason != route.NotMoved
	movedInZone := c.zoned != nil && c.zoned.route(key, size)
	if key == nil {
		c.unkeyed++
		for i := range c.layouts {
			c.layouts[i].route(nil, size)
		}
		c.timeline.add(moment{home: keyless, size: int32(size)})
		return
	}
	e := c.entry(key, id)
	e.records++
	e.bytes += int64(size)
	if moved && !e.spread {
		e.spread = true
		c.hotKeys++
	}
	if movedInZone && !e.spreadInZone {
		e.spreadInZone = true
		c.zoned.keys++
	}
	for i := range c.layouts {
		c.layouts[i].pin(e.homes[i], size)
	}
	c.records++
	if len(key) == 0 {
		c.emptyKeys++
	}
	home := &c.partitions[e.homes[0]]
	home.Records++
	home.Bytes += int64(size)
	c.timeline.add(moment{e.id, e.homes[0], int32(size)})
}

func (c *Counter) id(key []byte) uint64 { return maphash.Bytes(c.seed, key) }

func (c *Counter) entry(key []byte, id uint64) *entry {
	e := c.keys.find(id)
	if e == nil {
		e = c.keys.add(id, key)
		for i := range c.layouts {
			e.homes[i] = c.hash.Partition(key, int32(len(c.layouts[i].loads)))
		}
	}
	return e
}

// Report describes the records so far.
func (c *Counter) Report() *Report {
	r := &Report{Hash: c.hash, Records: c.records, Unkeyed: c.unkeyed, EmptyKeys: c.emptyKeys, Partitions: slices.Clone(c.partitions)}
	r.Keys, r.KeysExact = c.keys.size()
	keys := c.busiestKeys()
	r.describe(keys, c.top, 1)
	r.WhatIf = c.whatIfs(keys, 1)
	return r
}

func (c *Counter) busiestKeys() []*keyCount {
	keys := make([]*keyCount, len(c.keys.entries))
	for i := range keys {
		e := &c.keys.entries[i]
		keys[i] = &keyCount{
			id: e.id, key: c.keys.key(e), truncated: e.truncated,
			records: e.records, bytes: e.bytes, over: float64(e.missed),
			places: []place{{partition: e.homes[0], records: e.records}},
		}
	}
	slices.SortFunc(keys, busiestFirst)
	return keys
}
