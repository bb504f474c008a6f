package follow

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel/internal/input"
)

// These are the ways of particular rotators, and the bad moments that they meet.

func TestAFileThatIsCompressedFromATemporaryNameIsNotSentAgain(t *testing.T) {
	tell(t, func(s *story) {
		const temporary, final = "app.log.2027-01-04.0123456789.tmp", "app.log.2027-01-04.0.gz"
		s.write("app.log", "a\nb\n")
		s.start()
		s.want("a", "b")
		s.rename("app.log", temporary)
		s.write("app.log", "c\n")
		s.write(final, string(zipped(s.content(temporary))))
		s.want("c")
		s.remove(temporary)
		time.Sleep(quietFor)
		s.want()
		s.wantSilence()
	})
}

func TestACompressedFileIsReadThoughItHasTheInodeOfAnEmptyOne(t *testing.T) {
	tell(t, func(s *story) {
		s.write("app.log", "")
		s.start()
		s.rename("app.log", "app.log.1")
		s.write("app.log", "a\n")
		s.want("a")
		time.Sleep(quietFor)
		s.want()
		s.stop()
		s.rename("app.log", "app.log.3")
		s.rename("app.log.1", "app.log.2.gz")
		s.write("app.log.2.gz", string(zipped([]byte("b\n"))))
		s.write("app.log", "c\n")
		s.start()
		s.want("b", "c")
	})
}

func TestALinkThatMovedPastADatedFileElsewhereLosesNothing(t *testing.T) {
	tell(t, func(s *story) {
		s.must(os.Mkdir(s.path("data"), 0o700))
		begin := func(day string) {
			s.write("data/app.log-"+day, day+"\n")
			s.must(os.Symlink("data/app.log-"+day, s.path("next")))
			s.rename("next", "app.log")
		}
		begin("20270101")
		s.start()
		s.want("20270101")
		s.stop()
		begin("20270102")
		begin("20270103")
		s.start()
		s.want("20270102", "20270103")
	})
}

func TestTheTimesInNamesOutrankThoseOfFiles(t *testing.T) {
	for _, names := range [][2]string{
		{"app.log.20270104-110000.gz", "app.log.20270104-120000"}, {"app-2026-12-31.log.gz", "app-2027-01-01.log"},
	} {
		tell(t, func(s *story) {
			s.start()
			s.stop()
			s.write(names[0], string(zipped([]byte("a\n"))))
			s.write(names[1], "b\n")
			s.must(os.Chtimes(s.path(names[1]), time.Time{}, time.Now())) // which is long before the other's
			s.write("app.log", "c\n")
			s.start()
			s.want("a", "b", "c")
		})
	}
}

func TestATruncationWhileReadingWaitedIsALoss(t *testing.T) {
	tell(t, func(s *story) {
		s.write("app.log", "a\n")
		s.start()
		s.want("a")
		s.write("app.log", "b\n")
		time.Sleep(time.Minute)
		s.truncate("app.log")
		s.write("app.log", "c\n")
		s.want("c")
		s.wantLoss("after line 1")
	})
}

func TestAFloodOfErrorsAfterARotationStopsNothing(t *testing.T) {
	tell(t, func(s *story) {
		const request = `192.0.2.1 - - [17/May/2015:10:05:03 +0000] "GET / HTTP/1.1" 200 `
		flood := strings.Repeat("the database is down\n", 10_000)
		s.config.Input = input.Config{Want: input.WantRequests}
		s.write("app.log", request+"1\n")
		s.start()
		s.want(request + "1")
		s.rename("app.log", "app.log.2")
		s.write("app.log.1", "only\n"+flood)
		s.write("app.log", flood+flood)
		s.want()
		s.write("app.log", request+"2\n")
		s.want(request + "2")
		if n := s.follower.Skipped().Count; n != 20_000 {
			s.Errorf("%d lines were left out", n)
		}
		s.stop()
		s.write("app.log", request+"3\n")
		s.start()
		s.want(request + "3")
		time.Sleep(quietFor)
		s.want()
		s.wantLoss("app.log.1 was sent")
	})
}

func TestAFormatThatNoLongerFitsALogStopsTheRun(t *testing.T) {
	tell(t, func(s *story) {
		s.config.Input = input.Config{Want: input.WantRequests}
		s.write("app.log", strings.Repeat(`192.0.2.1 - - [17/May/2015:10:05:03 +0000] "GET / HTTP/1.1" 200 5`+"\n", 10_001))
		s.start()
		s.take(10_001)
		s.stop()
		s.config.Input.LogFormat = "at $time_iso8601 came $request_uri"
		if s.start(); s.follower.Scan() || s.follower.Err() == nil {
			s.Errorf("it goes on, and said: %s", &s.said)
		}
	})
}

type syncFunc func() error

func (f syncFunc) Sync() error { return f() }

func TestALogIsSyncedBeforeItsPlace(t *testing.T) {
	tell(t, func(s *story) {
		s.write("app.log", "a\n")
		s.start()
		s.want("a")
		places, l, inTime := s.follower.Places(), s.follower.logs[0], false
		if len(places.logs) != 1 || places.logs[0] != l.files[0].content.file {
			s.Fatalf("the files to sync are %v", places.logs)
		}
		places.logs[0] = syncFunc(func() error {
			inTime = string(l.store.saved) != string(places.encoded[l.store])
			return os.ErrPermission
		})
		if err := places.Save(); err != nil || !inTime {
			s.Errorf("Save returned %v, and synced the log in time: %v", err, inTime)
		}
	})
}
