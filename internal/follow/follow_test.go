package follow

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel/internal/input"
)

func TestAHalfWrittenLineIsWaitedFor(t *testing.T) {
	tell(t, func(s *story) {
		s.write("app.log", "a\nhal")
		s.start()
		s.want("a")
		time.Sleep(time.Hour)
		s.want()
		s.wantSaid("the last line has no line feed")
		s.stop()
		s.said.Reset()
		s.write("app.log", "f\nla")
		s.start()
		s.want("half")
		s.rename("app.log", "app.log.1")
		s.want()
		s.write("app.log.1", "te\nlast")
		s.want("late")
		time.Sleep(quietFor)
		s.want("last")
		s.wantSilence()
	})
}

func TestAFileThatIsNotThereYetIsWaitedFor(t *testing.T) {
	tell(t, func(s *story) {
		s.names = []string{"later/app.log"}
		s.start()
		s.want()
		s.wantSaid("is not there")
		s.stop()
		s.must(os.Mkdir(s.path("later"), 0o700))
		s.write("later/app.log.2", "before the first run\n")
		s.must(os.Chtimes(s.path("later/app.log.2"), time.Time{}, time.Now().Add(-time.Hour)))
		s.write("later/app.log.1", "a\n")
		s.write("later/app.log", "b\n")
		s.start()
		s.want("a", "b")
	})
}

func TestAMissingDiskDoesNotMakeUsForget(t *testing.T) {
	tell(t, func(s *story) {
		s.write("app.log", "a\n")
		s.start()
		s.want("a")
		s.stop()
		s.must(os.Rename(s.dir, s.dir+".away"))
		s.start()
		s.want()
		s.stop()
		s.must(os.Rename(s.dir+".away", s.dir))
		s.write("app.log", "b\n")
		s.start()
		s.want("b")
	})
}

func TestFilesThatWereRotatedBeforeTheFirstRunAreNeverRead(t *testing.T) {
	tell(t, func(s *story) {
		s.write("app.log.1", "history\n")
		s.write("app.log.bak", "a backup\n")
		s.write("app-2.log", "another log\n")
		s.write("app.log", "a\n")
		s.start()
		s.crash()
		s.rename("app.log.1", "app.log.2")
		s.compress("app.log.2")
		s.rename("app.log", "app.log.1")
		s.rename("app-2.log", "app-2.log.1")
		s.write("app-2.log", "more of another log\n")
		s.start()
		s.want("a")
	})
}

func TestSeveralRotationsWhileDownAreCaughtUpInOrder(t *testing.T) {
	for _, names := range [][3]string{
		{"app.log.3", "app.log.2", "app.log.1"}, {"app.log-20240101", "app.log-20240102", "app.log-20240103"},
		{"app-2024-01-01T10-00-00.000.log", "app-2024-01-01T11-00-00.000.log", "app-2024-01-02T09-00-00.000.log"}, {"app.3.log", "app.2.log", "app.1.log"},
	} {
		tell(t, func(s *story) {
			s.write("app.log", "a\n")
			s.start()
			s.want("a")
			s.stop()
			s.write("app.log", "b\n")
			s.rename("app.log", names[0])
			s.compress(names[0])
			s.write("app.log", "c\n")
			s.copy("app.log", names[1])
			s.truncate("app.log")
			s.write("app.log", "d\n")
			s.rename("app.log", names[2])
			s.write("app.log", "e\n")
			s.start()
			s.want("b", "c", "d", "e")
			s.wantSilence()
		})
	}
}

func TestARenamedFileIsReadForAsLongAsItIsWritten(t *testing.T) {
	tell(t, func(s *story) {
		s.write("app.log", "a\n")
		s.start()
		s.rename("app.log", "elsewhere")
		s.write("app.log", "c\n")
		s.write("elsewhere", "b\n")
		s.want("a", "b", "c")
		time.Sleep(time.Hour)
		s.want()
		s.write("elsewhere", "d\n")
		s.want("d")
		s.rename("elsewhere", "app.log.1")
		time.Sleep(time.Hour)
		s.want()
		s.stop()
		s.write("app.log.1", "e\n")
		s.compress("app.log.1")
		s.start()
		s.want("e")
		s.wantSilence()
	})
}

func TestAnOpenFileIsReadToItsEndEvenIfItIsDeleted(t *testing.T) {
	for _, before := range []string{"", "a\n"} {
		tell(t, func(s *story) {
			s.write("app.log", before)
			s.start()
			s.want(strings.Fields(before)...)
			s.write("app.log", "b\n")
			s.remove("app.log")
			s.write("app.log", "c\n")
			s.want("b", "c")
			time.Sleep(quietFor)
			if s.want(); s.follower.logs[0].files[0].content != nil {
				s.Error("the deleted file is still open, and so keeps its disk space")
			}
			s.wantSilence()
		})
	}
}

func TestACopyIsNotReadUntilItsOriginalIsTruncated(t *testing.T) {
	tell(t, func(s *story) {
		s.write("app.log", "a\n")
		s.start()
		s.copy("app.log", "app.log.1")
		s.write("app.log", "b\n")
		s.want("a", "b")
		s.write("app.log", "c\n")
		s.write("app.log.1", "b\nc\n") // The copying goes on.
		s.truncate("app.log")
		s.write("app.log", "a longer line than the others together\n")
		s.want("c", "a longer line than the others together")
		s.wantSilence()

		s.copy("app.log", "app.log.0")
		s.want()
		time.Sleep(quietFor)
		s.want()
		s.wantSaid("taken for a copy")
	})
}

func TestLinesAfterTheCopyWasMadeAreNotRepeated(t *testing.T) {
	tell(t, func(s *story) {
		long := strings.Repeat("x", headBytes)
		s.write("app.log", long+"\n")
		s.start()
		s.copy("app.log", "app.log.1")
		s.write("app.log", "not in the copy\n")
		s.want(long, "not in the copy")
		s.truncate("app.log")
		s.write("app.log", "b\n")
		s.want("b")
		time.Sleep(quietFor)
		s.want()
		s.wantSilence()
	})
}

func TestATruncationIsSeenThoughTheFileBeginsTheSameAndIsLongerAgain(t *testing.T) {
	tell(t, func(s *story) {
		banner := strings.Repeat("x", 2*headBytes)
		s.write("app.log", banner+"\na\n")
		s.start()
		s.want(banner, "a")
		s.write("app.log", "b\n")
		s.copy("app.log", "app.log.1")
		s.truncate("app.log")
		s.write("app.log", banner+"\nc\nd\ne\n")
		s.want("b", banner, "c", "d", "e")
	})
}

func TestAWriterThatDoesNotAppendLeavesAHoleThatIsSkipped(t *testing.T) {
	tell(t, func(s *story) {
		writer, err := os.Create(s.path("app.log"))
		s.must(err)
		defer writer.Close()
		s.start()
		for i := range 3 {
			read, unread := fmt.Sprint(i, strings.Repeat("x", 50_000)), fmt.Sprint("unread ", i)
			fmt.Fprintln(writer, read)
			s.want(read)
			fmt.Fprintln(writer, unread)
			s.copy("app.log", fmt.Sprint("app.log.", i))
			s.truncate("app.log")
			s.want(unread)
		}
		s.wantSilence()
	})
}

func TestAnInodeThatIsUsedAgainIsAnotherFile(t *testing.T) {
	tell(t, func(s *story) {
		s.write("app.log", "a\nb\n")
		s.start()
		s.want("a", "b")
		s.stop()
		s.must(os.WriteFile(s.path("app.log"), []byte("c\nd\ne\n"), 0o600)) // The same inode, as after a deletion.
		s.start()
		s.want("c", "d", "e")
		s.wantLoss("any lines after line 2 can no longer be found")
	})
}

func TestAFileThatComesBackUnderAnotherInodeIsReadOn(t *testing.T) {
	tell(t, func(s *story) {
		s.write("app.log", "a\n")
		s.start()
		s.want("a")
		s.write("restored", "a\nb\n")
		s.rename("restored", "app.log")
		s.want("b")
		s.wantSilence()
	})
}

func TestLinesThatCannotBeFoundAreReported(t *testing.T) {
	tell(t, func(s *story) {
		s.write("app.log", "a\n")
		s.start()
		s.want("a")
		s.truncate("app.log")
		s.write("app.log", "b\nc\n")
		if got := s.take(1); got[0] != "b" || s.follower.Losses() != nil {
			s.Fatalf("read %q, and lost %v", got, s.follower.Losses())
		}
		s.wantSaid("no copy of it was found")
		s.stop()

		content := s.content("app.log")
		for i := range 30_000 {
			content = fmt.Appendln(content, i)
		}
		packed := zipped(content)
		s.must(os.WriteFile(s.path("app.log.1.gz"), packed[:len(packed)-100], 0o600))
		s.truncate("app.log")
		s.start()
		got := s.take(1 << 30)
		if last := len(got) - 1; got[0] != "c" || got[last] != fmt.Sprint(last-1) {
			s.Fatalf("read %s to %s", got[0], got[last])
		}
		s.wantLoss(fmt.Sprintf("app.log.1.gz: the lines after line %d cannot be read", len(got)+1))
	})
}

func TestALinkIsFollowedThroughItsTargetsRotation(t *testing.T) {
	tell(t, func(s *story) {
		s.must(os.Mkdir(s.path("pod"), 0o700))
		s.write("pod/0.log", "a\n")
		s.must(os.Symlink("pod/0.log", s.path("app.log")))
		s.start()
		s.want("a")
		s.stop()
		s.write("pod/0.log", "b\n")
		s.rename("pod/0.log", "pod/0.log.20240101-120000")
		s.write("pod/0.log", "c\n")
		s.start()
		s.want("b", "c")
		s.write("pod/0.log", "d\n")
		s.write("pod/1.log", "e\n")
		s.remove("app.log")
		s.must(os.Symlink("pod/1.log", s.path("app.log")))
		s.want("d", "e")
		s.wantSilence()
	})
}

func TestEachFileHasItsOwnHeaderAlsoAfterARestart(t *testing.T) {
	tell(t, func(s *story) {
		s.config.Input = input.Config{Format: input.FormatCSV, KeyFields: []string{"id"}}
		wantKeys := func(want string) {
			s.Helper()
			var keys []byte
			for s.follower.Scan() {
				keys = append(keys, s.follower.Reader().Key()...)
			}
			if string(keys) != want || s.follower.Err() != nil {
				s.Fatalf("the keys are %s, want %s: %v", keys, want, s.follower.Err())
			}
		}
		s.write("app.log", "id,note\n")
		s.start()
		wantKeys("")
		s.stop()
		s.write("app.log", "1,x\n")
		s.copy("app.log", "app.log.1")
		s.truncate("app.log")
		s.write("app.log", "id,note\n2,\"open\n")
		s.start()
		wantKeys("1")
		s.stop()
		s.write("app.log", "quote\"\n")
		s.rename("app.log", "app.log.0")
		s.write("app.log", "note,id\nx,3\n")
		s.start()
		wantKeys("23")
	})
}

func TestAFileWithoutARequestHoldsNothingUp(t *testing.T) {
	tell(t, func(s *story) {
		const request = `192.0.2.1 - - [17/May/2015:10:05:03 +0000] "GET / HTTP/1.1" 200 5`
		s.config.Input = input.Config{Want: input.WantRequests}
		s.write("app.log", "starting\n")
		s.start()
		s.want()
		s.wantSaid("nothing can be sent yet")
		s.rename("app.log", "app.log.1")
		s.write("app.log", request+"\nstray\n")
		s.want(request)
		time.Sleep(quietFor)
		s.want()
		s.wantLoss("app.log.1 was sent")
		s.wantSaid("were left out")
		if skipped := s.follower.Skipped(); skipped.Count != 1 || skipped.First[0].Line != 2 {
			s.Errorf("skipped %+v", skipped)
		}
	})
}

func TestALineOverTheLimitIsLeftOut(t *testing.T) {
	if os.Getenv("EVENKEEL_FULL") == "" {
		t.Skip("set EVENKEEL_FULL=1 to read 64 MiB")
	}
	tell(t, func(s *story) {
		s.write("app.log", "a\n")
		s.start()
		s.want("a")
		s.must(os.Truncate(s.path("app.log"), input.MaxLineBytes+100))
		s.want()
		s.write("app.log", "\nb\n")
		s.want("b")
		s.wantLoss("line 2 is longer than the limit")
	})
}

func TestABusyLogDoesNotStarveAnother(t *testing.T) {
	tell(t, func(s *story) {
		s.names = []string{"app.log", "quiet.log"}
		s.write("app.log", strings.Repeat("busy\n", 5*turnRecords))
		s.write("quiet.log", "quiet\n")
		s.start()
		if got := s.take(turnRecords + 1); got[turnRecords] != "quiet" {
			s.Errorf("after a whole turn came %s", got[turnRecords])
		}
	})
}

func TestAPlaceIsForOneProcess(t *testing.T) {
	tell(t, func(s *story) {
		s.start()
		s.names = []string{"other.log", "app.log"}
		if _, err := s.open(); err == nil || !strings.Contains(err.Error(), "another process is following") {
			s.Fatal(err)
		}
		s.crash()
		s.start()
	})
}

func TestWhatCannotBeFollowedIsRefused(t *testing.T) {
	for names, want := range map[string]string{
		"": "needs the names", "a.log -": "needs the names", "a.log.1.gz": "does not grow", "a.har": "does not grow",
		"a.log.1 a.log": "following a.log covers a.log.1", "a.log ./a.log": "sent twice",
	} {
		if err := Check(strings.Fields(names)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", names, err, want)
		}
	}
	if err := Check([]string{"a.log", "a-2.log", "b/a.log.1"}); err != nil {
		t.Error(err)
	}
	tell(t, func(s *story) {
		s.must(os.Mkdir(s.path("app.log"), 0o700))
		if _, err := s.open(); err == nil || !strings.Contains(err.Error(), "not a regular file") {
			s.Error(err)
		}
	})
}
