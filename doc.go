// Package evenkeel keeps keyed Kafka traffic even and flowing.
//
// A [Producer] gives each partition its own queue and memory, so that one sick
// broker cannot stop the others, and can spread hot or released keys over the
// emptiest partitions. By default it places keys as the Java client does and
// stores each key's records once and in order, with acks=all. A [Receipt] tells
// a caller what became of its own records.
//
// [Consume] handles different keys of a partition at once, keeps each key's
// order, and never commits past unfinished work. [ConsumeBatches] does the same
// with many records in a call. [Releases] is how a consumer tells producers
// that a key no longer needs one partition.
package evenkeel
