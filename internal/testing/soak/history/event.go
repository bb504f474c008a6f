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

	SidecarStopping // the client's sidecar is about to get SIGTERM
	SidecarKilled   // the client's sidecar is gone, and left Value records in its spool
	SidecarStopped  // the same, after SIGTERM
	Watching        // the fault that Offset numbers has taken hold, on a topic of Value partitions
	CutOff          // by that fault no broker can be reached, and the client or its sidecar has been started again
	Excused         // that fault's watch asks nothing of Partition, whose leader is sick or lacks followers
	WatchOver       // that fault is about to be healed
	Stuck           // after the last fault, the client's work stood still with Value records to go
)

// Written by producers. Value is a record's ID, unless it says otherwise.
const (
	Opened       Kind = iota + 32 // Value records were found in the spool
	Offered                       // Submit or SendSync is about to get the next Value records
	Accepted                      // the call returned nil
	Refused                       // the call returned an error
	Acknowledged                  // at Partition, and at Offset unless that is -1
	NotWritten
	Unknown
	Flushed     // a Flush that began after all earlier records of this life returned nil
	FlushFailed // such a Flush ran to its end, and returned an error
	Holding     // Value is the bytes of buffers that the producer says it has
	Closed      // Value records were left in the spool

	// The outcomes above come from callbacks. These come from receipts.
	ReceiptAcknowledged // at Partition and Offset, as above
	ReceiptSpooled
	ReceiptNotWritten
	ReceiptUnknown
)

// Written by consumers.
const (
	Releasing  Kind = iota + 64 // Value is a Key, about to be released
	Handled                     // the work is done for the record ID at Partition and Offset
	Committing                  // a request to commit Offset for Partition is about to be sent, at the time in Value
	Guessing                    // the client's handler begins to fail every record with plain errors
	Failed                      // it has so failed the record at Partition and Offset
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
