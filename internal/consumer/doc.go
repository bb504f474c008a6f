// Package consumer is the engine behind evenkeel.Consume. franz-go joins the
// group and fetches. This package decides what runs when, and what is committed.
//
// # Parts
//
//	group      takes partitions on and gives them up       group.go
//	holdings   lists the partitions that we have now       holdings.go
//	lease      stops new calls while they may not be ours  lease.go
//	fetcher    moves records into windows, and pauses      fetch.go, trouble.go, gap.go
//	fetchSizer bounds what is fetched and not polled       size.go
//	dispatch   runs each window's records in key order     dispatch/, order.go
//	attempt    calls the handler, and judges its failures  attempt/
//	committer  chooses offsets and sends them              commit.go, metadata.go
//	endWatch   says when Stop is reached                   end.go
//	topicWatch notices topics that come, grow and go       watch.go
//	catalog    asks the cluster about topics and offsets   catalog.go, position.go
//
// Consumer only wires them together. They share a lifetime, whose context
// "running" ends when the consumer should stop, and "life" once it has drained.
//
// # Words
//
// An assignment is one spell of owning a partition. Its window holds the records
// that are fetched and not finished. A record is finished when the handler has
// returned nil, or the dead-letter topic has acknowledged it. The frontier is
// the window's first unfinished offset. A commit's metadata says what is finished
// beyond that, and is the next owner's heritage. To drain is to let running calls
// end, to fill is also to run the records between those, and to halt is to stop
// counting results. A gap is records that were deleted before they were fetched.
//
// # Where a commit is chosen
//
// Only in committer.choose, which reads a window's frontier and what is finished
// beyond it at one moment. committer.commit chooses, then runs BeforeCommit, and
// then sends what it chose. It runs every CommitInterval, and after each drain.
// The one other commit is catalog.commitFirsts, which stores where a group starts
// before anything is read.
//
// # Goroutines
//
//   - The caller's runs the fetcher until running ends, and then drains.
//   - One each commits, watches topics, logs held records and, under a Stop,
//     watches for the end. They end with running.
//   - One asks the coordinator whether we are still a member, until life ends.
//   - Up to Concurrency workers call the handler. They end when the pool closes.
//     With HandlerTimeout each call has a goroutine of its own.
//   - Up to 1,000 write dead letters, and end when none is waiting. A record
//     that waits for a retry has a timer and no goroutine.
//   - One sends probes during an outage, and ends with it.
//   - A drain has one for each assignment, until DrainTimeout at most.
//   - franz-go's group goroutine calls group's methods, one at a time.
//   - A last commit runs on its own, so that a hung BeforeCommit cannot hold up
//     a rebalance.
//
// # Locks
//
// They are taken in this order:
//
//  1. committer.turn makes commits take turns, and guards what one leaves for
//     the next. It is the only lock that is held over I/O or the user's code.
//  2. lease.mu guards when the lease ends.
//  3. holdings.mu guards the map of assignments.
//  4. attempt.Runner.mu guards the judge of outages, and the records that wait.
//  5. dispatch.Pool.mu guards every queue and window. The user's Released is
//     called under it.
//
// catalog.mu guards the topics' ids, fetchSizer.mu its figures, slabs.mu the spare
// arrays and attempt.DeadLetters.mu its line. No lock is taken under these.
// fetchSizer.hugeTurn makes huge batches take turns, and may be held with any.
// Methods that need the turn end in InTurn, and those that need a mu in Locked.
//
// # Invariants
//
//   - A commit never passes an unfinished record, and never goes back unless the
//     log itself was cut.
//   - Metadata never calls an unfinished record finished. It is read only at the
//     topic, partition and offset, and for the leader epochs, that it was written for.
//   - Nothing but the commit carries over from one assignment to the next. A
//     halted queue ignores results, so a late handler cannot finish anything.
//   - A partition is forgotten before the member joins again. So an offset is
//     sent only under a generation in which its partition is ours.
//   - In a group, a call begins only within three quarters of a session of a time
//     at which the coordinator counted us as a member.
//   - Records of a poll reach only assignments that were open when it began.
//   - After BeforeCommit has failed, nothing more is committed.
package consumer
