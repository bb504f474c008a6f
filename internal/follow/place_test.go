package follow

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/evenkeel/evenkeel/internal/testing/powercut"
)

// These bytes are in users' state directories: a change needs a new version.
const storedPlace = `{"version":1,"log":"/var/log/app.log","began":"2000-01-01T00:00:00Z","files":[` +
	`{"name":"/var/log/app.log","state":"live","inode":"7","seen":4,"head":"12451785212678671940","tail":"12451785212678671940","offset":2,"line":1}]}` + "\nfea36a864840e571\n"

func TestAStoredPlaceIsReadAndWrittenAsDocumented(t *testing.T) {
	if p, err := decodePlace([]byte(storedPlace)); err != nil || string(p.encode()) != storedPlace {
		t.Fatalf("got %s, %v", p.encode(), err)
	}
	tell(t, func(s *story) {
		s.start()
		path := s.follower.logs[0].store.path
		s.crash()
		s.must(os.WriteFile(path, []byte(storedPlace), 0o600))
		s.must(os.WriteFile(path+".unfinished", []byte("of a run that crashed"), 0o600))
		s.write("app.log", "a\nb\nc\n")
		s.start()
		s.want("b", "c")
	})
}

func TestNoDamageToAPlaceGoesUnnoticed(t *testing.T) {
	for i := range len(storedPlace) {
		for _, flip := range []byte{1, 4, 0x20, 0x80} {
			damaged := []byte(storedPlace)
			damaged[i] ^= flip
			if _, err := decodePlace(damaged); err == nil {
				t.Fatalf("this passes: %s", damaged)
			}
		}
		if _, err := decodePlace([]byte(storedPlace[:i])); err == nil {
			t.Fatalf("the first %d bytes pass", i)
		}
	}
}

func TestAPlaceThatCannotBeUsedIsRefusedAndKept(t *testing.T) {
	for want, stored := range map[string][]byte{
		"it is damaged":   make([]byte, 100),
		"is damaged":      place{Version: 1, Files: []mark{{State: live, Offset: 1}}}.encode(),
		"is in version 2": bytes.Replace([]byte(storedPlace), []byte(`"version":1`), []byte(`"version":2`), 1),
	} {
		tell(t, func(s *story) {
			s.write("app.log", "a\n")
			s.start()
			s.want("a")
			path := s.follower.logs[0].store.path
			s.stop()
			s.must(os.WriteFile(path, stored, 0o600))
			if _, err := s.open(); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "delete "+path) {
				s.Fatalf("got %v, want %q", err, want)
			}
			if kept, _ := os.ReadFile(path); !slices.Equal(kept, stored) {
				s.Fatalf("the place is now %s", kept)
			}
			s.must(os.Remove(path))
			s.start()
			s.want("a")
		})
	}
}

// savesThroughCuts saves two places, with the power cut at each operation in turn. It returns the first wrong result.
func savesThroughCuts(ignoredSync string) (syncs map[string]int, _ error) {
	const dir, log = "/state/places", "app.log"
	for op := 1; ; op++ {
		disk, saved := powercut.New(), 0
		disk.IgnoreSyncs(ignoredSync)
		disk.StopAt(op)
		s, _, err := openStore(disk, dir, log)
		for err == nil && saved < 2 {
			if err = s.save(place{Version: placeVersion, Files: slices.Repeat([]mark{{State: live}}, saved+1)}.encode()); err == nil {
				saved++
			}
		}
		for seed := range uint64(20) {
			if _, p, err := openStore(disk.AfterCut(seed), dir, log); err != nil || len(p.Files) != saved && len(p.Files) != saved+1 {
				return nil, errors.Join(fmt.Errorf("place %d was saved before a cut at operation %d, and place %d is read", saved, op, len(p.Files)), err)
			}
		}
		if !disk.Stopped() {
			return disk.Syncs(), err
		}
	}
}

func TestAPowerCutLeavesTheSavedPlaceOrTheNext(t *testing.T) {
	syncs, err := savesThroughCuts("")
	if err != nil || len(syncs) == 0 {
		t.Fatal(syncs, err)
	}
	for site := range syncs {
		if _, err := savesThroughCuts(site); err == nil {
			t.Errorf("the test passes without the sync at %s", site)
		}
	}
}
