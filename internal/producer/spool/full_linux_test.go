package spool

import (
	"errors"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

// A limit on file size fails a write part of the way through, as a full disk does.
func TestFullDiskLeavesTheSpoolAsItWas(t *testing.T) {
	dir := t.TempDir()
	s, q := open(t, dir, 1<<30)
	frames := []batch.Plain{frameOf("before"), frameOf("after")}
	must(t, q.Append(frames[:1], 0))

	var usual syscall.Rlimit
	must(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &usual))
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 20, Max: usual.Max}))
	tooMuch := []batch.Plain{frameOf("fits"), frameOf(strings.Repeat("x", 2<<20))}
	appended, fresh := q.Append(tooMuch, 0), q.Append(tooMuch, 0)
	must(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &usual))
	if !errors.Is(appended, syscall.EFBIG) || !errors.Is(fresh, syscall.EFBIG) {
		t.Fatalf("got %v and %v", appended, fresh)
	}

	must(t, errors.Join(q.Append(frames[1:], 0), s.Close()))
	s, q = open(t, dir, 1<<30)
	defer s.Close()
	if got := takeAll(t, q); !reflect.DeepEqual(got, frames) || len(s.Damage) > 0 {
		t.Errorf("got %q, with damage %v", got, s.Damage)
	}
}
