package follow

import (
	"bytes"
	"compress/gzip"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/evenkeel/evenkeel/internal/input"
)

// story is a follower of app.log, on real files and in fake time.
type story struct {
	*testing.T
	dir      string
	names    []string
	config   Config
	follower *Follower
	said     strings.Builder
}

func tell(t *testing.T, tale func(*story)) {
	synctest.Test(t, func(t *testing.T) {
		s := &story{T: t, dir: t.TempDir(), names: []string{"app.log"}}
		s.config = Config{Dir: filepath.Join(t.TempDir(), "a", "places"), Input: input.Config{Format: input.FormatLines}, Logger: slog.New(slog.NewTextHandler(&s.said, &slog.HandlerOptions{Level: slog.LevelWarn}))}
		defer func() {
			if s.follower != nil {
				s.follower.Close()
			}
		}()
		tale(s)
	})
}

func (s *story) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *story) path(name string) string { return filepath.Join(s.dir, name) }

func (s *story) open() (*Follower, error) {
	var paths []string
	for _, name := range s.names {
		paths = append(paths, s.path(name))
	}
	return Open(paths, s.config)
}

func (s *story) start() {
	s.Helper()
	var err error
	s.follower, err = s.open()
	s.must(err)
}

// stop is a clean end.
func (s *story) stop() {
	s.Helper()
	s.must(s.follower.Places().Save())
	s.crash()
}

func (s *story) crash() {
	s.follower.Close()
	s.follower = nil
}

func (s *story) write(name, text string) {
	s.Helper()
	file, err := os.OpenFile(s.path(name), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	s.must(err)
	defer file.Close()
	_, err = file.WriteString(text)
	s.must(err)
}

func (s *story) content(name string) []byte {
	s.Helper()
	content, err := os.ReadFile(s.path(name))
	s.must(err)
	return content
}

func (s *story) rename(from, to string) { s.must(os.Rename(s.path(from), s.path(to))) }

func (s *story) remove(name string) { s.must(os.Remove(s.path(name))) }

func (s *story) copy(from, to string) { s.must(os.WriteFile(s.path(to), s.content(from), 0o600)) }

func (s *story) truncate(name string) { s.must(os.Truncate(s.path(name), 0)) }

func zipped(content []byte) []byte {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.HuffmanOnly)
	_, _ = w.Write(content) // A buffer takes all.
	_ = w.Close()
	return packed.Bytes()
}

// compress keeps the file's time, as gzip and logrotate do.
func (s *story) compress(name string) {
	info, err := os.Stat(s.path(name))
	s.must(err)
	s.must(os.WriteFile(s.path(name+".gz"), zipped(s.content(name)), 0o600))
	s.must(os.Chtimes(s.path(name+".gz"), time.Time{}, info.ModTime()))
	s.remove(name)
}

// take reads up to a number of records, as they are ready within a moment.
func (s *story) take(most int) (values []string) {
	s.Helper()
	for range 3 {
		for len(values) < most && s.follower.Scan() {
			values = append(values, string(s.follower.Reader().Value()))
		}
		s.must(s.follower.Err())
		time.Sleep(lookEvery)
	}
	return values
}

func (s *story) want(values ...string) {
	s.Helper()
	if got := s.take(1 << 30); !slices.Equal(got, values) {
		s.Fatalf("read %.40q, want %.40q\n%s", got, values, &s.said)
	}
}

func (s *story) wantSaid(part string) {
	s.Helper()
	if !strings.Contains(s.said.String(), part) {
		s.Fatalf("want %q in:\n%s", part, &s.said)
	}
}

func (s *story) wantSilence() {
	s.Helper()
	if s.said.Len() > 0 || s.follower.Losses() != nil {
		s.Fatalf("it said: %s", &s.said)
	}
}

func (s *story) wantLoss(part string) {
	s.Helper()
	if err := s.follower.Losses(); err == nil || !strings.Contains(err.Error(), part) {
		s.Fatalf("the losses are %v, want %q", err, part)
	}
	s.wantSaid(part)
}
