// Package attempt calls the handler, and decides what follows a failure: a
// retry, a smaller batch, a dead letter, a pause or the end of the consumer. It
// knows nothing of groups, fetches or commits.
//
// # A bad record or an outage
//
// One failure cannot tell them apart, so the judge looks at the others. A record
// that fails is a suspect until some call that began after its own succeeds. A
// call that began earlier proves nothing: a service that shuts down finishes
// what it has, and refuses the rest. A record is given up only while there are
// at most three suspects. Those that were given up still count, so one key, which
// can show no success while it is held up, loses three records and then waits.
//
// A handler that skips some records succeeds all through an outage. So the judge
// also keeps a score, which a record's first failure raises by two and a success
// lowers by one. It climbs when more than a third of the records fail.
//
// An outage begins at a high score, with many suspects, when a record cannot be
// given up, or when the handler says so. The pool is then paused, and failed
// records are held. Probes take turns between a held record and a fresh one,
// because the held ones may be bad after all. A held record's success ends the
// outage and begins a new era, in which earlier failures no longer count.
// Enough fresh successes end it too, and then the held records must answer for
// their failures. Each of those raises the score again, so the successes must keep
// coming. The handler's word stops counting once the probes keep failing with
// plain errors, since the record that met the outage may be a bad one too.
//
// A batch that fails is halved, and only a record that fails alone is a suspect.
// Otherwise one bad record in a hundred would fail every batch, and look like an
// outage.
//
// The judge is pure. Runner.mu guards it and the held tasks, and is taken before
// the pool's lock. Methods that need it end in Locked. A record that succeeds at
// its first attempt, outside an outage, takes no lock here.
package attempt
