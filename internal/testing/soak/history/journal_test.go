//go:build unix

package history

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestWritersShareOneOrderUntilTheJournalIsFull(t *testing.T) {
	path := filepath.Join(t.TempDir(), "history")
	first, err := CreateJournal(path, 4)
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	second, err := OpenJournal(path)
	if err != nil {
		t.Fatal(err)
	}
	defer second.Close()

	want := []Event{
		{Kind: Accepted, Client: 4, Value: uint64(NewID(4, 99_999, 12))},
		{Kind: Unknown, Client: 255, Partition: -1, Offset: -1},
		{Kind: Handled, Client: 6, Partition: 300, Offset: 1<<31 - 1, Value: 1},
	}
	first.Add(want[0])
	second.Add(want[1])
	second.cursor.Add(1) // a writer is killed half-way
	first.Add(want[2])
	if first.Full() {
		t.Error("full, though nothing was dropped")
	}
	second.Add(want[0])
	if got := slices.Collect(first.Events(0, first.Len())); !slices.Equal(got, want) || !first.Full() {
		t.Errorf("got %v and full %v, want %v and full", got, first.Full(), want)
	}
}
