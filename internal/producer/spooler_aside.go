package producer

import "log/slog"

// A record that has been called spooled leaves the disk only when Kafka has it.
// One that Kafka refuses is set aside, so that its lane can go on.

// refusal is a batch from the disk that Kafka has refused.
type refusal struct {
	batch *queued
	cause error
}

// keepRefusedLocked gives the spooler a batch that has left its lane's queue.
func (s *spooler) keepRefusedLocked(l *lane, q *queued, cause error) {
	s.ledger.countSetAside(int64(q.Count()), cause)
	s.logLaneLocked(l, slog.LevelError, "Kafka refused spooled records, which are set aside on disk; 'evenkeel spool resend' sends them again",
		"dir", s.config.SpoolDir, "records", q.Count(), "cause", cause)
	l.disk.refused = append(l.disk.refused, refusal{batch: q, cause: cause})
	s.leaveLocked(l, q)
}

// setAside writes the lane's oldest refusals, and reports whether all are safe.
func (s *spooler) setAside(l *lane, refused []refusal) bool {
	for _, r := range refused {
		s.saving = r.batch.AppendPlain(s.saving[:0])
		err := l.disk.queue.SetAside(s.saving, r.cause.Error())
		s.mu.Lock()
		if s.noteErrorLocked(err); err == nil {
			l.disk.refused = l.disk.refused[1:]
			s.lanes.releaseLocked(l, r.batch)
		}
		s.mu.Unlock()
		if err != nil {
			return false
		}
	}
	return true
}
