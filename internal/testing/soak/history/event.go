// Package history records what the clients of a soak were told, and judges
// that against what Kafka holds. It shares no code with the producer or the
// consumer, so that one fault cannot hide in both.
package history

// Kind says what happened, and what an event's Value holds.
type Kind uint8

// Written by whoever runs the clients.
const (
	Clock   Kind = iota + 1 // Value is the time, in Unix milliseconds
	Started                 // a new life of the client is about to begin
	Killed                  // the life is over, and was given no notice
	Crashed                 // the life is over, by its own fault
	Growing                 // the topic is about to have Value partitions
	Grown                   // it has had Value partitions for so long that every producer must know
)

// Written by producers. Value is a record's ID, unless it says otherwise.
const (
	Opened       Kind = iota + 16 // Value records were found in the spool
	Accepted                      // Send returned nil
	Refused                       // Send returned an error
	Secured                       // SendSync said acknowledged or spooled
	Acknowledged                  // at Partition, and at Offset unless that is -1
	NotWritten
	Unknown
	Flushed // a Flush that began after all earlier records of this life returned nil
	Holding // Value is the bytes of buffers that the producer says it has
	Closed  // Value records were left in the spool
)

// Written by consumers.
const (
	Releasing  Kind = iota + 32 // Value is a Key, about to be released
	Handled                     // the work is done for the record ID at Partition and Offset
	Committing                  // a request to commit Offset for Partition is about to be sent
)

// Event is one entry of a history. Producers are the clients from 0, and
// consumers follow them.
type Event struct {
	Kind      Kind
	Client    uint8
	Partition int16
	Offset    int32
	Value     uint64
}
