package follow

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/input"
)

const (
	// lookEvery is how often the directory is listed. The live file is checked at every turn.
	lookEvery = time.Second
	// quietFor is how long a rotated file stays open after it has last grown. Until
	// then a line without an end is waited for, and the file may even be deleted.
	quietFor = 10 * time.Second
	// clockSlack is by how much a file server's clock may be behind ours.
	clockSlack = 10 * time.Minute
)

// log is a followed name and its files.
type log struct {
	*shared
	name  string // as it was given, which picks the format
	path  string
	store *store

	began  time.Time // when it was first followed; zero until its first survey
	files  []*file   // the oldest first
	proven bool      // Some file of it has had lines that could be read.

	live     fs.FileInfo // at the last survey
	beside   []entry     // at the last look
	lookedAt time.Time
	unsure   bool      // The last survey left something open.
	copySeen time.Time // since when there has been a copy; zero if there is none
	warned   map[[2]string]bool
}

func (l *log) warnOnce(message, file string, details ...any) {
	if key := [2]string{message, file}; !l.warned[key] {
		l.warned[key] = true
		l.config.Logger.With("file", file).Warn(message, details...)
	}
}

// watch surveys the log if anything suggests that its files have moved.
func (l *log) watch(now time.Time) error {
	due := l.liveHasMoved() || slices.ContainsFunc(l.files, func(f *file) bool { return f.changed })
	if due || now.Sub(l.lookedAt) >= lookEvery {
		beside, err := l.list(false)
		if err != nil {
			return err
		}
		due = due || l.unsure || !slices.EqualFunc(beside, l.beside, entry.unchanged)
		l.beside, l.lookedAt = beside, now
	}
	if !due {
		return nil
	}
	err := l.update(now)
	if errors.Is(err, fs.ErrPermission) { // logrotate creates a file first, and gives it its owner then.
		l.warnOnce("the file may not be read at present", l.name)
	} else if !errors.Is(err, errMoving) {
		return err
	}
	l.unsure = true
	return nil
}

// liveHasMoved also reports a live file that has its first bytes, and so can have a fingerprint.
func (l *log) liveHasMoved() bool {
	info, err := os.Stat(l.path)
	if err != nil || l.live == nil {
		return (err == nil) != (l.live != nil)
	}
	return !os.SameFile(info, l.live) || info.Size() != l.live.Size() && slices.ContainsFunc(l.files, func(f *file) bool { return f.State == live && f.Seen == 0 })
}

// update surveys the log, and gives each file the content that is now its own.
func (l *log) update(now time.Time) error {
	for _, f := range l.files {
		if err := f.noticeFirstBytes(); err != nil {
			return err
		}
	}
	s, err := l.survey()
	if err != nil {
		return err
	}
	defer s.close()
	if l.live = s.live; s.live == nil && (len(s.sightings) == 0 || l.lookedAt.IsZero()) {
		l.warnOnce("the file is not there, and is waited for", l.name)
	}
	marks := make([]*mark, len(l.files))
	for i, f := range l.files {
		l.proven = f.current().Line > 0 || l.proven
		marks[i] = &f.mark
	}
	m := match(marks, s.sightings)
	var files []*file
	unread := map[*file]*sighting{}
	for i, f := range l.files {
		if l.relocate(f, m.found[i], s, now) {
			if files = append(files, f); f.Offset == 0 {
				unread[f] = m.found[i]
			}
			continue
		}
		// An empty file has no fingerprint, so once it is compressed it turns up as a new one.
		turnedUp := f.Seen == 0 && slices.ContainsFunc(s.sightings, func(s *sighting) bool { return s.kin == kinRotated && !slices.Contains(m.found, s) })
		if (f.State == live || f.State == rotated) && !turnedUp {
			l.reportGone(f)
		}
		l.closeFile(f)
	}
	for _, seen := range m.fresh {
		f := &file{mark: mark{State: rotated}}
		if seen.kin != kinLive && (l.began.IsZero() || seen.modified.Before(l.began.Add(-clockSlack))) {
			f.State = old
		}
		l.relocate(f, seen, s, now)
		files, unread[f] = append(files, f), seen
	}
	// A file that was empty when it was marked may since have been filled after a new one.
	slices.SortStableFunc(files, func(a, b *file) int {
		if unread[a] != nil && unread[b] != nil {
			return olderFirst(unread[a], unread[b])
		}
		return cmp.Or(trueFirst(a.State != live, b.State != live), trueFirst(unread[a] == nil, unread[b] == nil))
	})
	if l.files = files; l.began.IsZero() {
		l.began = now
	}
	l.noteCopies(m.copies, now)
	return nil
}

// relocate moves a file to where it was seen, which may be nowhere. It returns false if the file is gone.
func (l *log) relocate(f *file, seen *sighting, s *survey, now time.Time) bool {
	was := f.State
	switch {
	case seen == nil && f.content == nil:
		// If there is nothing at all, the disk may not be mounted yet.
		return len(s.sightings) == 0 || s.partial && (was == old || was == finished)
	case seen != nil && seen.kin == kinLive:
		f.State = live
	case was == live || was == finished && seen.holdsMoreThan(&f.mark):
		f.State = rotated
	}
	if f.State != was || f.content == nil {
		f.quietSince = now
	}
	if keep := f.content != nil && f.keepsContent(seen, s); !keep && seen == nil {
		f.State = was
		return false
	} else if !keep && (f.State == live || f.State == rotated) {
		if f.content != nil {
			f.content.close()
		}
		f.content = s.open[seen]
		delete(s.open, seen)
	}
	if f.changed = false; seen != nil {
		if f.Name, f.Inode = seen.name, seen.inode; f.Seen < int64(len(seen.head)) {
			f.fingerprint = fingerprint{}.extended(nil, seen.head)
		}
	}
	return true
}

// keepsContent prefers the file that is open to a copy of it, and to nothing:
// it can be read on after it has been compressed, deleted or moved far away.
func (f *file) keepsContent(seen *sighting, s *survey) bool {
	if f.Seen == 0 && seen != nil || f.State == live || s.live != nil && os.SameFile(f.content.info, s.live) {
		return false // The survey's own is the one whose hole and fingerprint it has checked.
	}
	_, holds, _ := f.check() // If it cannot be read, it is of no use.
	return holds
}

// reportGone says that a file is gone before we knew that it had no more lines.
func (l *log) reportGone(f *file) {
	if f.content != nil && f.caughtUp && f.Offset == f.Seen && time.Since(f.readAt) < quietFor { // Reading stops during a stall.
		l.config.Logger.Warn("the file was truncated, and no copy of it was found; a line that was written just before is lost", "file", f.Name, "lines sent", f.Line)
		return
	}
	l.lose(fmt.Errorf("%s: any lines after line %d can no longer be found: the file has been deleted, truncated without a copy, or rotated out of its directory", f.Name, f.Line))
}

// noteCopies warns of one that stays, since it may be a rotated file that only begins like another.
func (l *log) noteCopies(copies []*sighting, now time.Time) {
	switch l.unsure = len(copies) > 0; {
	case !l.unsure:
		l.copySeen = time.Time{}
	case l.copySeen.IsZero():
		l.copySeen = now
	case now.Sub(l.copySeen) > quietFor:
		for _, s := range copies {
			if now.Sub(s.modified).Abs() > quietFor {
				l.warnOnce("this file begins like another of its log, so it is taken for a copy and is not sent", s.name)
			}
		}
	}
}

// first returns the oldest file that has a record, which its reader then holds. It returns nil if none has.
func (l *log) first(now time.Time) (*file, error) {
	if err := l.watch(now); err != nil {
		return nil, err
	}
	for _, f := range l.files {
		if f.content == nil {
			continue
		}
		if found, err := l.scan(f, now); found || err != nil {
			return f, err
		} else if f.changed {
			break // Its other lines come before those of any newer file.
		}
	}
	return nil, nil
}

func (l *log) scan(f *file, now time.Time) (found bool, err error) {
	if f.State == rotated { // It may be out of every survey's sight.
		if err := f.noticeFirstBytes(); err != nil {
			return false, err
		}
	}
	if f.skipFrom > 0 {
		if err := f.skipLine(); err != nil {
			return false, err
		}
	}
	if f.Seen > 0 && f.reader == nil && f.skipFrom == 0 {
		config := l.config.Input
		config.SearchOn = l.proven
		if f.reader, err = input.OpenGrowing(l.name, f, input.Position{Offset: f.Offset, Line: f.Line}, config); err != nil {
			return false, err
		}
	}
	if f.reader != nil {
		l.count(f, now)
		if f.idle = !f.reader.Scan(); !f.idle {
			return true, nil
		}
		if err := f.reader.Err(); errors.Is(err, input.ErrLineTooLong) && f.reader.File() != "" {
			l.lose(fmt.Errorf("%w, and is left out", err)) // Or no run would ever get past it.
			f.skipFrom, f.reader, f.counted = f.current().Offset+1, nil, tallies{}
			return l.scan(f, now)
		} else if err != nil {
			return false, err
		}
	}
	if f.State == live || f.changed || !f.content.packed && now.Sub(f.quietSince) < quietFor {
		if f.reader != nil && f.reader.Waiting() != nil {
			l.warnOnce("nothing can be sent yet", f.Name, "cause", f.reader.Waiting())
		} else if now.Sub(f.quietSince) >= quietFor {
			l.warnOfUnendedLine(f)
		}
		return false, nil
	}
	return l.finish(f, now)
}

// warnOfUnendedLine is for a file that may never get that end, such as one whose lines end in CR alone.
func (l *log) warnOfUnendedLine(f *file) {
	if f.idle && f.current().Offset < f.Seen {
		l.warnOnce("the last line has no line feed or an open quote, so it is not sent until it ends or its file is rotated", f.Name)
	}
}

// finish passes on a last line that has no end, and then closes the file.
func (l *log) finish(f *file, now time.Time) (found bool, err error) {
	switch {
	case f.damage != nil:
		l.lose(fmt.Errorf("%s: the lines after line %d cannot be read: %w", f.Name, f.current().Line, f.damage))
	case f.reader == nil:
	case f.reader.Waiting() != nil:
		l.lose(fmt.Errorf("nothing of the rotated file %s was sent: %w", f.Name, f.reader.Waiting()))
	case !f.ending:
		f.ending = true
		f.reader.Finish()
		if found, err = l.scan(f, now); !errors.Is(err, input.ErrNoLayout) {
			return found, err
		}
	}
	l.closeFile(f)
	f.State, f.Offset = finished, f.Seen
	return false, nil
}

func (l *log) closeFile(f *file) {
	if f.reader != nil {
		l.count(f, time.Now())
	}
	f.close()
}
