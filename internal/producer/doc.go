// Package producer is the engine behind evenkeel.Producer.
//
// Other clients keep all partitions' records in one buffer, so one sick broker
// fills it for everyone. Here each partition has a lane with its own memory and
// its own health, and we own the batches and the idempotent protocol.
//
// # A record's way
//
// intake routes the record and encodes it straight into its lane's open batch.
// For the usual record, Producer.SendPair does that in fewer steps.
// linkSet puts the lane in line at its leader, and sends a request when a batch
// is due. The reply goes to the lane's window (package sender), whose verdict
// laneSet carries out: acknowledge, retry, split or fail. The ledger counts the
// outcome, and the reporter runs the callback.
//
// A group takes the same way, after memory is reserved in all of its lanes. A
// client's batch is either kept whole or unpacked into a group. Each batch lists
// the receipts that have records in it, and answers them with its outcome.
//
// Beside that way, the watcher judges every lane on a tick. A stall is judged in
// one place, watcher.judgeLocked, by the rules of package health. What a stall
// means for a new record is decided in intake.refuseOrMoveLocked, and for queued
// ones in watcher.tendLocked.
//
// # Parts
//
//	core      the config, the lock, and the goroutines' signals  core.go
//	intake    accepts records, or refuses them                   intake.go, group.go, relay.go
//	catalog   finds, follows, remembers and forgets topics       topic.go, metadata.go, known.go, forget.go, offsets.go
//	laneSet   room for records, verdicts, moves between lanes    lanes.go, room.go, turn.go, verdict.go, move.go
//	linkSet   connections, requests, replies and retries         link*.go, request.go, amend.go, vouch.go
//	idQueue   producer ids for the lanes that need one           ids.go
//	watcher   health, backoffs and deadlines                     watch.go
//	spooler   saves lanes to disk and loads them back            spooler*.go
//	reporter  callbacks and logging                              report.go
//	ledger    counts of outcomes, and what Flush waits for       ledger.go
//	memory    buffers, and whose budget they are charged to      memory.go
//
// Each part's struct lists the others that it calls. Lanes, links and the
// spooler call each other in a cycle, which is why they share a package.
//
// # Locks, in the order in which they are taken
//
//  1. spooler.round guards the spool's queues and the spooler's two buffers. It
//     is held through a round of disk work.
//  2. core.mu, "the lock", guards every part, topic, lane, batch and link, and
//     each receipt until it is finished. One lock keeps budgets, health and
//     moves between lanes consistent, and costs Send less than two would.
//     Compression, I/O, logging and callbacks run outside it.
//     The user's routing functions run under it.
//  3. A sender.Exchange's own lock guards the bytes of the batches in that request.
//
// A method of a part needs the lock if its name ends in Locked, and otherwise
// takes it as needed. Those that await release it while they wait. The ledger,
// memory, and the plain values (topic, lane, queued, link) have no such suffix,
// since all of their methods need it.
//
// # Goroutines
//
// All but the last two belong to core.workers, and end with core.ctx.
//
//   - One watcher, which ticks only while some lane has work or is unwell.
//   - One catalog refresher, and one look-up for each topic that is being found.
//   - One spooler if there is a spool, with up to 16 savers during a round.
//   - A courier for each request in flight. An idle one waits for the next request.
//   - Up to 32 fetchers of producer ids, while lanes wait for one.
//   - A short one to verify each new connection, and one to close it.
//   - One for each lane whose leader is being asked whether it still knows us.
//   - With FollowLag or Rack, one for the producer and one for each topic.
//   - The reporter, which ends after the last callback. Close waits for it.
//   - One that shuts the producer down after a fault that no retry can cure.
//
// A link's linger timer also takes the lock, to dispatch.
//
// # Invariants
//
//   - Every accepted record is in exactly one batch or in the spool until it has
//     its outcome, so the counts of Stats add up whenever the lock is free.
//   - A lane sends in order: front, then what is unread on disk, then tail.
//   - A batch in doubt is never moved, and is changed only on its window's verdict.
//   - A record is called spooled only after its sync, in spooler.savedLocked. Its
//     frame leaves the disk only once Kafka has the record, or it is set aside.
//   - Every buffer is charged to a lane from memory.take to memory.giveBack.
//   - Whoever offers a lane dispatches before releasing the lock.
//
// # Words
//
//	lane      one partition's queue of batches
//	link      one produce connection to a broker, and the lanes in line for it
//	aside     a broker's second link, for lanes that wait for a slow follower
//	courier   a goroutine that carries a request to its broker and back
//	offer     to put a lane in line at its link; dispatch then sends what is due
//	window    the batches that have been sent at least once, and their stamps
//	stamp     a batch's producer id, epoch and sequence
//	in doubt  said of a batch once any attempt may have stored it
//	settled   said of a batch that Flush no longer waits for
//	overdue   said of a lane that is stalled, or unusually silent; it is spooled
//	spilled   said of a lane that has batches on disk which are not in memory
//	parked    said of a stalled lane that has dropped its copies of saved batches
//	set aside said of spooled records that Kafka refused; not the aside link
//	whole     said of a client's batch that is relayed as it came
//	share     the records of a group that go to one lane
//	divert    to send a stalled lane's pinned keys to stand-ins
//	evacuate  to take the movable records out of a stalled lane
//	shed      to take chosen records out of a batch, for other batches
//	carve     to shed records into a new batch of the same lane
package producer
