// Package sender is the idempotent produce protocol. A Window is the pure part:
// for one partition, it says which batch may be sent under which stamp, and
// what each reply means. An Exchange takes batches to a broker and back.
//
// A broker knows a duplicate by its sequence range, not by its content, so the
// rule behind everything here is: a range that may have been stored is never
// given to other records. Otherwise they would be acknowledged and not stored.
//
//   - Each partition has its own epoch and sequence, as in Kafka.
//   - A batch is in doubt once any attempt may have been stored. Only success
//     clears that, since brokers check the ISR, size and timestamps before they
//     look for duplicates. A batch in doubt keeps its records and its partition.
//   - Giving up on a batch in doubt starts a new epoch, which shuts out late copies.
//   - Up to five batches of a partition are in flight, as many as a broker
//     remembers. After a failure the head goes alone. Batches overlap only within
//     10 minutes of an acknowledgement, since a broker that has forgotten a
//     producer takes any sequence.
//   - A broker that reloads its state from a snapshot remembers only a producer's
//     last batch. So a sequence error does not prove that it lacks the head, and
//     the later batches in doubt are tried first.
//
// outcome.go has the action for each error code.
package sender
