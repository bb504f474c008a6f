// Package releases is the engine behind evenkeel.Releases: a table of the keys
// that are free to leave their partitions, kept in step with a compacted topic.
//
// # Words
//
// The log is the only partition of the releases topic. The table holds each
// key's last record. The follower reads the log into the table, and progress
// says how far it has come. A watch keeps one key's records while a write is
// under way, so that the writer can tell which record its own has replaced.
//
// # Goroutines
//
// A view has one, the follower, which Close ends. Reads, writes and Sync run on
// their callers' goroutines. Close cancels and waits for those that use the
// cluster. The writer is a producer that the root opens for the first write.
//
// # Locks
//
// They are taken in this order:
//
//  1. View.opening is a turn that a context can give up waiting for. It keeps
//     two first writes from opening two writers.
//  2. View.mu guards progress, the writer and whether the view is closed.
//
// keyWatches.mu guards the watches, and is held with no other. The table has no
// lock: only the follower writes it, through atomic pointers to entries that
// never change, so Released can be called for every record that is sent.
//
// # Invariants
//
//   - A key's last record alone decides its state, so views agree whatever
//     compaction has removed.
//   - Readers never see a table that is half loaded, since the other half may
//     pin its keys. The follower fills a table of its own, and shows it once it
//     has reached the end of the log.
//   - In doubt a key is pinned: before the first load, for a value that cannot
//     be read, and once the topic is deleted.
//   - A view that was away, and finds holes in what it missed, loads afresh.
//   - A write returns only when the view holds it.
package releases
