package follow

import (
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/internal/storage"
)

const (
	// turnRecords is how many records of one log come before the next log has its turn.
	turnRecords = 1024
	lossesKept  = 5
)

// Config says how to follow.
type Config struct {
	// Dir holds the places. It must be another for each destination of the records.
	Dir string

	Input  input.Config
	Logger *slog.Logger
}

// shared is what a Follower's logs have in common.
type shared struct {
	config Config
	losses []error

	tallies  tallies
	layouts  []string
	reported int64 // of the lines in tallies that were left out
	reportAt time.Time
}

func (s *shared) lose(err error) {
	if s.config.Logger.Error(err.Error()); len(s.losses) < lossesKept {
		s.losses = append(s.losses, err)
	}
}

// Follower reads the records of several logs as they come. It is for one goroutine.
type Follower struct {
	shared
	logs []*log

	next    int   // the log whose turn is next
	current *file // whose turn it is
	left    int   // records in this turn
	err     error
}

// Check reports names that cannot be followed, without opening anything.
func Check(names []string) error {
	if len(names) == 0 || slices.Contains(names, input.Stdin) {
		return errors.New("--follow needs the names of files: standard input is read until it ends in any case")
	}
	paths := make([]string, len(names))
	for i, name := range names {
		if packing.MatchString(name) || input.FormatOf(name) == input.FormatHAR {
			return fmt.Errorf("%s does not grow by lines: send it without --follow", name)
		}
		var err error
		if paths[i], err = filepath.Abs(name); err != nil {
			return err
		}
	}
	for i, path := range paths {
		for j, other := range paths {
			if i != j && filepath.Dir(path) == filepath.Dir(other) && kinshipOf(filepath.Base(path), filepath.Base(other)) <= kinRotated {
				return fmt.Errorf("following %s covers %s too, whose lines would be sent twice: name only the first", names[i], names[j])
			}
		}
	}
	return nil
}

// Open takes the places of the named logs, which have passed [Check]. A log that has
// none is read from the start of its live file. The caller closes the Follower.
func Open(names []string, config Config) (*Follower, error) {
	f := &Follower{shared: shared{config: config}}
	for _, name := range names {
		if err := f.add(name); err != nil {
			f.Close()
			return nil, err
		}
	}
	if err := f.Places().Save(); err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}

func (f *Follower) add(name string) (err error) {
	l := &log{shared: &f.shared, name: name, warned: map[[2]string]bool{}}
	if l.path, err = filepath.Abs(name); err != nil {
		return err
	}
	var stored place
	if l.store, stored, err = openStore(storage.OS, f.config.Dir, l.path); err != nil {
		return err
	}
	f.logs, l.began = append(f.logs, l), stored.Began
	for _, m := range stored.Files {
		l.files = append(l.files, &file{mark: m})
	}
	for err = errMoving; errors.Is(err, errMoving); {
		err = l.update(time.Now())
	}
	if err == nil {
		f.config.Logger.Info("following", "file", name, "place", l.store.path)
	}
	return err
}

// Scan moves to the next record. It never waits: false means that there is none
// at present, or that there is an error.
func (f *Follower) Scan() bool {
	if f.left--; f.current != nil && f.left > 0 && f.current.reader.Scan() {
		return true
	}
	f.current = nil
	now := time.Now()
	for range f.logs {
		if f.err != nil {
			return false
		}
		l := f.logs[f.next]
		f.next, f.left = (f.next+1)%len(f.logs), turnRecords
		if f.current, f.err = l.first(now); f.current != nil && f.err == nil {
			return true
		}
		f.current = nil
	}
	return false
}

// Reader holds the record, until the next Scan. Only the Follower may scan it.
func (f *Follower) Reader() *input.Reader { return f.current.reader }

// Err is what has ended the following, if anything has.
func (f *Follower) Err() error { return f.err }

// Losses tells of the first few times that lines could no longer be found. It is nil if there were none.
func (f *Follower) Losses() error { return errors.Join(f.losses...) }

// Places are where the logs stand at one moment.
type Places struct {
	encoded map[*store][]byte
	logs    []interface{ Sync() error }
}

// Places returns where the logs stand after all records so far.
func (f *Follower) Places() Places {
	places := Places{encoded: map[*store][]byte{}}
	for _, l := range f.logs {
		p := place{Version: placeVersion, Log: l.path, Began: l.began.UTC()}
		for _, file := range l.files {
			if p.Files = append(p.Files, file.current()); file.content != nil {
				places.logs = append(places.logs, file.content.file)
			}
		}
		places.encoded[l.store] = p.encode()
	}
	return places
}

// Save makes these the places that a later run starts from. Calls may come from
// another goroutine than the Follower's, one at a time and before it is closed.
func (p Places) Save() error {
	// Servers do not sync their logs, and one that a power cut has left shorter than its mark would be sent again whole.
	for _, log := range p.logs {
		_ = log.Sync() // It may have been closed since, or be on a disk that syncs nothing for a reader.
	}
	for store, encoded := range p.encoded {
		if err := store.save(encoded); err != nil {
			return fmt.Errorf("saving the place: %w", err)
		}
	}
	return nil
}

// Close saves nothing.
func (f *Follower) Close() {
	for _, l := range f.logs {
		for _, file := range l.files {
			if file.reader != nil && file.reader.Waiting() == nil && file.reader.Err() == nil {
				l.warnOfUnendedLine(file)
			}
			l.closeFile(file)
		}
		l.store.close()
	}
}
