package consumer

import (
	"reflect"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

var somePlace = commitPlace{topicID: [16]byte{15: 1}, partition: 2, offset: 100}

// This is version 1 of a stored format, worked out from the manual. Do not change it.
const storedMetadata = "evenkeel:1:9AMAAwgpA/oF3q2+7zkHvcg"

func TestMetadataFormat(t *testing.T) {
	want := dispatch.Finished{End: 600, Entries: []dispatch.Entry{
		{Kind: dispatch.Run, Offset: 100, Value: 1},
		{Kind: dispatch.Epoch, Offset: 100, Value: 7},
		{Kind: dispatch.Run, Offset: 110, Value: 3},
		{Kind: dispatch.Backlog, Offset: 300, Value: 0xdeadbeef},
	}}
	if got, ok := decodeFinished(storedMetadata, somePlace); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, ok)
	}
	if got, whole := encodeFinished(want, somePlace, longestMetadata); got != storedMetadata || !whole {
		t.Errorf("wrote %q, %v", got, whole)
	}
}

func TestMetadataOfOthersOrOfAnotherPlaceIsIgnored(t *testing.T) {
	foreign := []string{"", "kgo-4f2c-member", "AgAAAYz", `{"node":"a"}`, metadataPrefix, strings.Replace(storedMetadata, ":1:", ":2:", 1)}
	for i := len(metadataPrefix); i < len(storedMetadata)-1; i++ {
		foreign = append(foreign, storedMetadata[:i], storedMetadata[:i]+"z"+storedMetadata[i+1:])
	}
	for _, metadata := range foreign {
		if f, ok := decodeFinished(metadata, somePlace); ok && metadata != storedMetadata {
			t.Errorf("%q was read as %+v", metadata, f)
		}
	}
	for _, place := range []commitPlace{{[16]byte{}, 2, 100}, {somePlace.topicID, 3, 100}, {somePlace.topicID, 2, 99}} {
		if _, ok := decodeFinished(storedMetadata, place); ok {
			t.Errorf("it was read at %+v", place)
		}
	}
}

func TestMetadataThatDoesNotFitKeepsAllThatLiesBeforeItsEnd(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f := dispatch.Finished{End: somePlace.offset}
		for range rapid.IntRange(1, 40).Draw(t, "entries") {
			f.Entries = append(f.Entries, dispatch.Entry{
				Kind: dispatch.EntryKind(rapid.IntRange(0, 2).Draw(t, "kind")), Offset: f.End, Value: rapid.Int64Range(1, 1<<31).Draw(t, "value"),
			})
			f.End += rapid.Int64Range(0, 1000).Draw(t, "distance")
		}
		f.End++
		limit := rapid.IntRange(0, 400).Draw(t, "limit")
		metadata, whole := encodeFinished(f, somePlace, limit)
		got, ok := decodeFinished(metadata, somePlace)
		if len(metadata) > limit || ok != (metadata != "") || whole != reflect.DeepEqual(got, f) || got.End > f.End {
			t.Fatalf("%q (whole: %v) was read as %+v", metadata, whole, got)
		}
		for i, e := range f.Entries {
			if e.Offset < got.End && (i >= len(got.Entries) || got.Entries[i] != e) {
				t.Fatalf("%+v is missing from %+v", e, got)
			}
		}
	})
}
