// Package follow reads logs as they grow, through rotations and restarts.
//
// A log is a name, such as access.log, and the files that have had it. The one
// that has it now is live, and the others are rotated. For each file we keep a
// mark: how far it has been read, and a fingerprint by which it is known again.
// A log's marks are its place, which is what is stored.
//
// Rotation is never observed as an event. Whenever the directory looks different,
// and at the start, a survey opens the files that may belong to the log, and
// [match] pairs them with the marks. So a rename, a copy that is followed by a
// truncation, compression, and any number of these while we were down are all one
// case: a marked file has a new name or a new inode, and some files have no mark.
//
// Say that access.log was read to line 900, and rotated twice since. The mark
// fits access.log.2.gz, which is read from line 901. No mark fits access.log.1 or
// access.log, so they are read whole, in that order. Files that were rotated
// before we first ran have marks too, which say that they are not to be read.
//
// An inode alone would not do: it is reused, and a copy has another. Times would
// not do either: copying and compressing change them, and a writer may go on
// writing to a file that has been renamed. They only put new files in order,
// where their names do not.
//
// Invariants:
//   - A file is only read once it has a fingerprint, and bytes are
//     passed on only if the fingerprint still holds after they were read. So what
//     is written after a truncation is never taken for the rest of the old lines.
//   - An older file is read to its end before a newer one is read on.
//   - Nothing here knows whether a record is safe. The caller takes [Places], and
//     saves them once that is so for all the records that it had by then.
//   - A saved place is never ahead of what a power cut leaves of the log.
//
// names.go and match.go decide, and do no I/O.
package follow
