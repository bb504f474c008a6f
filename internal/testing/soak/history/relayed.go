package history

// sidecarEnd is the end of one life of a stock client's sidecar.
type sidecarEnd struct {
	accepted int // by the client until then
	killed   bool
	spooled  int
}

// answered takes what a stock client told its application.
func (c *checker) answered(l *life, r *record, e Event) {
	if r.outcome != 0 {
		c.note(TwoOutcomes, "id %d at %v", e.Value, c.now)
		return
	}
	r.outcome, r.placed, r.toldIn = e.Kind, e.Offset >= 0, int32(len(l.ends))
	if e.Kind != Acknowledged && (l.Spools || ID(e.Value).Number() >= l.mayFail) {
		c.note(SidecarFailed, "id %d at %v", e.Value, c.now)
	}
}

func (c *checker) judgeRelayed(lives []*life) {
	for _, l := range lives {
		found, replayed := 0, 0
		for _, end := range l.ends {
			if end.killed {
				found += end.spooled
			}
		}
		for number := range l.records {
			r := &l.records[number]
			if r.copies < 2 {
				continue
			}
			retries, replays := l.mayRepeat(number)
			if extra := int(r.copies) - 1; extra > retries+replays {
				c.note(Duplicated, "id %d is on partition %d %d times", l.first+ID(number), r.partition, r.copies)
			} else {
				replayed += max(extra-retries, 0)
			}
		}
		if replayed > found {
			c.note(Duplicated, "the sidecar of producer %d replayed %d copies, having found %d records after kills", l.first.Producer(), replayed, found)
		}
		if n := len(l.ends); n > 0 && l.ends[n-1].spooled > 0 {
			c.note(SpoolNotDrained, "the sidecar of producer %d", l.first.Producer())
		}
	}
}

// mayRepeat counts the ends of the sidecar at which a record had no answer, and
// the kills that it may have spent in the spool. A sidecar with a spool answers
// all that it has taken before it stops.
func (l *life) mayRepeat(number int) (retries, replays int) {
	r := &l.records[number]
	for i, end := range l.ends {
		unanswered := r.outcome == 0 || i < int(r.toldIn)
		switch {
		case number >= end.accepted:
			continue
		case unanswered && (end.killed || !l.Spools):
			retries++
		case !unanswered && (end.spooled == 0 || r.placed && retries == 0):
			return retries, replays
		}
		if end.killed && end.spooled > 0 {
			replays++
		}
	}
	return retries, replays
}
