package dispatch

import (
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"pgregory.net/rapid"
)

func byFirstByte(r *kgo.Record) (uint64, bool) {
	if r.Key == nil {
		return 0, false
	}
	return uint64(r.Key[0]), true
}

// chunkAt makes one record for each letter, which is its key; '-' means none.
func chunkAt(offset int64, keys string) Chunk {
	records := make([]*kgo.Record, len(keys))
	for i := range keys {
		records[i] = &kgo.Record{Offset: offset + int64(i)}
		if keys[i] != '-' {
			records[i].Key = []byte{keys[i]}
		}
	}
	return NewChunk(records)
}

type modelRecord struct {
	offset                     int64
	key                        byte
	started, running, finished bool
}

// model keeps every record for ever and answers by scanning them all.
type model struct {
	records  []*modelRecord
	end      int64
	draining bool
}

func (m *model) frontier() int64 {
	for _, r := range m.records {
		if !r.finished {
			return r.offset
		}
	}
	return m.end
}

func (m *model) startable() (offsets []int64) {
	for i, r := range m.records {
		blocked := slices.ContainsFunc(m.records[:i], func(e *modelRecord) bool { return e.key == r.key && r.key != '-' && !e.finished })
		inHole := slices.ContainsFunc(m.records[i:], func(l *modelRecord) bool { return l.started })
		if !r.finished && !r.running && !blocked && (inHole || !m.draining) {
			offsets = append(offsets, r.offset)
		}
	}
	return offsets
}

func (m *model) at(offset int64) *modelRecord {
	return m.records[slices.IndexFunc(m.records, func(r *modelRecord) bool { return r.offset == offset })]
}

func TestWindowAgreesWithANaiveModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		quota := int64(math.MaxInt64)
		w, m := newWindow(byFirstByte, &quota), model{end: -1}
		var running []*job
		stop := func(t *rapid.T) (*job, *modelRecord) {
			if len(running) == 0 {
				t.Skip()
			}
			i := rapid.IntRange(0, len(running)-1).Draw(t, "which")
			j := running[i]
			running = slices.Delete(running, i, i+1)
			r := m.at(j.record.Offset)
			r.running = false
			return j, r
		}
		start := func(t *rapid.T) {
			want := m.startable()
			if w.hasReady() != (len(want) > 0) {
				t.Fatalf("hasReady is %v, with %v startable", w.hasReady(), want)
			}
			if len(want) > 0 {
				j := w.start()
				if !slices.Contains(want, j.record.Offset) {
					t.Fatalf("started %d, want one of %v", j.record.Offset, want)
				}
				r := m.at(j.record.Offset)
				r.started, r.running, running = true, true, append(running, j)
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"add": func(t *rapid.T) {
				first := max(m.end, 0) + rapid.Int64Range(0, 3).Draw(t, "gap")
				keys := rapid.StringMatching(`[abc-]{0,6}`).Draw(t, "keys")
				m.end = first + int64(len(keys))
				if keys == "" {
					w.add(Chunk{End: Mark{Offset: first}})
					return
				}
				w.add(chunkAt(first, keys))
				for i := range keys {
					m.records = append(m.records, &modelRecord{offset: first + int64(i), key: keys[i]})
				}
			},
			"start":       start,
			"start again": start,
			"finish":      func(t *rapid.T) { j, r := stop(t); w.finish(j); r.finished = true },
			"retry":       func(t *rapid.T) { j, _ := stop(t); w.retry(j) },
			"copy":        func(*rapid.T) { w.copyOut(1) },
			"drain": func(t *rapid.T) {
				if rapid.IntRange(0, 9).Draw(t, "chance") == 9 {
					w.slowTo(filling)
					m.draining = true
				}
			},
			"": func(t *rapid.T) {
				if got := w.frontier().Offset; got != m.frontier() {
					t.Fatalf("frontier is %d, want %d", got, m.frontier())
				}
				unfinished := slices.DeleteFunc(slices.Clone(m.records), func(r *modelRecord) bool { return r.finished })
				if w.records != len(unfinished) || w.bytes/recordOverhead < w.records || w.bytes > w.records*(recordOverhead+1) {
					t.Fatalf("holds %d records in %d bytes, want %d records", w.records, w.bytes, len(unfinished))
				}
			},
		})
	})
}

func TestFrontierPassesNeitherSideOfACutLog(t *testing.T) {
	quota := int64(math.MaxInt64)
	w := newWindow(byFirstByte, &quota)
	w.add(chunkAt(10, "a"))
	w.add(chunkAt(5, "bc"))
	var jobs []*job
	for w.hasReady() {
		jobs = append(jobs, w.start())
	}
	for i, want := range []int64{5, 5, 6} {
		if got := w.frontier().Offset; got != want {
			t.Errorf("after %d finished, frontier is %d, want %d", i, got, want)
		}
		w.finish(jobs[i])
	}
}

func TestOldRecordsLetGoOfTheirFetch(t *testing.T) {
	pool := NewPool(Config{Concurrency: 1, WindowRecords: 100, MemoryBytes: 1 << 20, KeyOf: byFirstByte, OnRoom: func() {}})
	defer pool.Close()
	tasks := make(chan Task, 1)
	slow, busy := pool.Open(func(t Task) bool { tasks <- t; return false }), pool.Open(func(Task) bool { return true })
	defer slow.Close()
	defer busy.Close()

	response := []byte("kv")
	slow.Add(NewChunk([]*kgo.Record{{Key: response[:1], Value: response[:0], Headers: []kgo.RecordHeader{{Key: "nil"}, {Value: response[1:]}}}}))
	first := <-tasks
	for i := range int64(2) {
		busy.Add(NewChunk([]*kgo.Record{{Offset: i, Value: make([]byte, 1<<19)}}))
	}
	clear(response)
	first.Retry()
	r := (<-tasks).Record
	if string(r.Key) != "k" || r.Value == nil || r.Headers[0].Value != nil || string(r.Headers[1].Value) != "v" {
		t.Errorf("got %+v, want a faithful copy", r)
	}
}
