package route

import (
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Config says where records go. The zero value places keys as Java does, moves
// none of them, and spreads records that have no key.
type Config struct {
	Hash     Hash
	Strategy Strategy

	// Fixed pins the given keys to the given partitions, whatever the other
	// fields say. A negative partition counts from the end: -1 is the last.
	Fixed map[string]int32

	// Func, if set, pins each key in place of Hash. It is never given a nil
	// key, and must not keep the one that it is given.
	Func func(key []byte, partitions int32) int32

	NullKeys NullKeys

	// NullPartition is the partition for [NullFixed], counted as in Fixed.
	NullPartition int32

	// Spread says which keys give up their order for the sake of an even load.
	Spread Spread

	// Released reports whether a key may leave home, under [SpreadReleased]
	// and [SpreadHot]. It is called for each record, so it must be quick.
	Released func(key []byte) bool

	// Rehearse keeps every key at home, and only tries out Spread or Strategy.
	// [Router.Report] says what they would have done.
	Rehearse bool
}

// Strategy is the basic way to choose a partition.
type Strategy uint8

const (
	// ByKey sends a key home, unless [Config.Spread] frees it.
	ByKey Strategy = iota
	// RoundRobin gives the available partitions one record each in turn.
	RoundRobin
	// Random draws an available partition for each record.
	Random
)

// NullKeys says what becomes of a record with a nil key. An empty key is a key.
type NullKeys uint8

const (
	// NullSpread spreads it, or lets [RoundRobin] or [Random] place it.
	NullSpread NullKeys = iota
	// NullFixed sends it to [Config.NullPartition].
	NullFixed
	// NullRefuse fails it with [ErrNullKey].
	NullRefuse
)

// Spread says which keys go to the least loaded partitions instead of home.
type Spread uint8

const (
	// SpreadNone keeps every key at home.
	SpreadNone Spread = iota
	// SpreadReleased spreads the keys that [Config.Released] names.
	SpreadReleased
	// SpreadHot also spreads the busiest keys of an overloaded partition.
	SpreadHot
	// SpreadAll spreads every key.
	SpreadAll
)

// MovesKeys reports whether a keyed record may leave its home, which would
// break a compacted topic.
func (c Config) MovesKeys() bool {
	return !c.Rehearse && (c.Strategy != ByKey || c.Spread != SpreadNone)
}

// Validate reports every problem that does not depend on the partition count.
func (c Config) Validate() error {
	problems := []error{
		hashNames.check(c.Hash),
		strategyNames.check(c.Strategy),
		nullKeysNames.check(c.NullKeys),
		spreadNames.check(c.Spread),
	}
	refuse := func(when bool, format string, args ...any) {
		if when {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	refuse(c.Strategy != ByKey && c.Spread != SpreadNone,
		"strategy %v ignores keys, so it cannot be combined with spread %v", c.Strategy, c.Spread)
	refuse(c.Func != nil && c.Strategy != ByKey,
		"Func pins every key, so it cannot be combined with strategy %v", c.Strategy)
	refuse(c.Func != nil && c.Spread != SpreadNone,
		"Func pins every key, so it cannot be combined with spread %v", c.Spread)
	refuse(c.Spread == SpreadReleased && c.Released == nil,
		"spread %v needs Released to say which keys are", c.Spread)
	refuse(c.Rehearse && c.Strategy == ByKey && c.Spread == SpreadNone,
		"there is nothing to rehearse, since spread %v moves no key", c.Spread)
	refuse(c.NullPartition != 0 && c.NullKeys != NullFixed,
		"NullPartition is %d, but the null-key policy is %v, not %v", c.NullPartition, c.NullKeys, NullFixed)
	return errors.Join(problems...)
}

// fits reports the partitions named in c that a topic of this size lacks.
func (c Config) fits(partitions int32) error {
	if partitions < 1 {
		return fmt.Errorf("cannot route over %d partitions", partitions)
	}
	var problems []error
	for _, key := range slices.Sorted(maps.Keys(c.Fixed)) {
		if _, err := resolve(c.Fixed[key], partitions); err != nil {
			problems = append(problems, fmt.Errorf("fixed key %q: %w", key, err))
		}
	}
	if _, err := resolve(c.NullPartition, partitions); err != nil {
		problems = append(problems, fmt.Errorf("null keys: %w", err))
	}
	return errors.Join(problems...)
}

// resolve turns a partition that may count from the end into a plain one.
func resolve(partition, partitions int32) (int32, error) {
	if partition < -partitions || partition >= partitions {
		return 0, noSuchPartition(partition, partitions)
	}
	if partition < 0 {
		partition += partitions
	}
	return partition, nil
}

func noSuchPartition(partition, partitions int32) error {
	return fmt.Errorf("no partition %d in a topic of %d partitions", partition, partitions)
}
