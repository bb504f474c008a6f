// Package sidecar speaks Kafka's produce protocol to unmodified clients, and
// feeds their batches to an [evenkeel.Producer]. It presents itself as a
// cluster of one broker that leads every partition.
//
// A connection has two goroutines. Its reader decodes each request and submits
// the batches. Its writer waits for their receipts and replies in order, as the
// protocol demands, so a reply that waits holds up all those behind it. One
// more goroutine, the watcher, reads the producer's health ten times a second
// and cuts off clients that are stuck. At most mostLookups goroutines ask the
// cluster for metadata. Serve waits for them all.
//
// Three rules keep a client's retries safe:
//
//   - A batch that was not taken is refused with an error that clients retry.
//   - A batch that was taken gets such an error only if its client is
//     idempotent, since its retry then joins the first copy's delivery.
//   - No batch succeeds while an earlier one of its stream is unsettled, or has
//     failed unknown to its client. librdkafka takes a success as proof of all
//     that came before.
//
// A stream is what one idempotent client sends to one partition. A delivery is
// a batch that the producer has taken, and it is settled once it has a result.
//
// A stream's lock is held while its batch is submitted, and comes before a
// delivery's. No other lock is held together with another.
package sidecar
