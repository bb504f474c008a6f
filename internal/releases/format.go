package releases

import (
	"bytes"
	"slices"
)

// What is here is stored, and shared with clients in other languages:
// docs/releases.md defines it.

const suffix = ".evenkeel-releases"

// TopicOf names the compacted topic that holds a topic's releases.
func TopicOf(topic string) string { return topic + suffix }

// LongestTopic is the longest name that leaves room for the suffix in Kafka's 249 characters.
const LongestTopic = 249 - len(suffix)

type keyState uint8

const (
	keyUnknown keyState = iota
	keyReleased
	keyPinned
)

var prefixes = [...][]byte{keyReleased: []byte("v1 released"), keyPinned: []byte("v1 pinned")}

func encode(state keyState, payload []byte) []byte {
	if len(payload) == 0 {
		return prefixes[state]
	}
	return slices.Concat(prefixes[state], []byte(" "), payload)
}

// decode gives keyUnknown for a tombstone, and for a value that it cannot
// read. Skipping that value instead would keep the key's earlier state, which
// a reader that starts after compaction never sees.
func decode(value []byte) (state keyState, payload []byte) {
	for _, state := range [...]keyState{keyReleased, keyPinned} {
		if rest, ok := bytes.CutPrefix(value, prefixes[state]); ok {
			if payload, spaced := bytes.CutPrefix(rest, []byte(" ")); spaced || len(rest) == 0 {
				return state, payload
			}
		}
	}
	return keyUnknown, nil
}
