// Package adapters brings evenkeel's spreading to other Go clients, through the
// packages franzgo, ibmsarama and kafkago.
//
// They only choose partitions. Unlike evenkeel's producer, they cannot isolate
// a sick broker, follow a group's lag or refuse a compacted topic.
package adapters

import "github.com/evenkeel/evenkeel/route"

// Spread names a topic whose keys may leave their home partitions, and so lose
// their order. Never name a compacted topic: compaction works within a
// partition, so old values would outlive their updates and tombstones.
//
// Topics are named one by one because a client's partitioner serves them all.
// If two name the same topic, the last counts.
type Spread struct {
	Topic string

	// Hot spreads the busiest keys of an overloaded partition.
	Hot bool

	// Released, if set, reports whether a key may be spread. It is called for
	// each record, so it must be quick, and it must not keep the key.
	Released func(key []byte) bool

	// Rehearse keeps every key at home, so that Report can tell what Hot and
	// Released would have done.
	Rehearse bool

	// Report, if set, hears every 10 seconds, while there are records, which
	// keys are hot and how even the topic is. It holds up a record, so it must
	// be quick and must not call the client.
	Report func(route.Report)
}
