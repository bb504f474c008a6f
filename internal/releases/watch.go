package releases

import (
	"bytes"
	"slices"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"
)

// keyWatches tells a writer which record its own has replaced. The view cannot:
// it keeps only a key's last.
type keyWatches struct {
	mu   sync.Mutex // also guards each watch
	open []*keyWatch
}

// keyWatch holds the records of a key that were read since it started.
type keyWatch struct {
	key     []byte
	records []*kgo.Record
}

func (ws *keyWatches) start(key []byte) *keyWatch {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	w := &keyWatch{key: key}
	ws.open = append(ws.open, w)
	return w
}

func (ws *keyWatches) stop(w *keyWatch) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.open = slices.DeleteFunc(ws.open, func(other *keyWatch) bool { return other == w })
}

func (ws *keyWatches) note(record *kgo.Record) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.open {
		if bytes.Equal(w.key, record.Key) {
			w.records = append(w.records, record)
		}
	}
}

// valueBefore returns nil if the watch has no record before offset.
func (ws *keyWatches) valueBefore(w *keyWatch, offset int64) []byte {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, record := range slices.Backward(w.records) {
		if record.Offset < offset {
			return record.Value
		}
	}
	return nil
}
