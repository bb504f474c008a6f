// Package replay has records handled again: it sends dead letters back to their
// topics, and moves a stopped group to another place in its topics.
package replay

import (
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/route"
)

// letterHeader holds a dead letter's version, and begins the names of its other
// headers. docs/consuming.md defines them.
const letterHeader = "evenkeel-dead-letter"

var errNoLetter = errors.New("it is not a dead letter")

// Letter is a record that a consumer gave up.
type Letter struct {
	// Original is the record as that consumer read it.
	Original evenkeel.Message

	Group, Error string

	// Partition, Offset and Time are the letter's own, in the dead-letter topic.
	Partition int32
	Offset    int64
	Time      time.Time
}

// parseLetter undoes what the consumer added. The letter shares m's bytes.
func parseLetter(m evenkeel.Message) (Letter, error) {
	l := Letter{Partition: m.Partition, Offset: m.Offset, Time: m.Time}
	if version, found := m.Header(letterHeader); !found {
		return l, errNoLetter
	} else if string(version) != "1" {
		return l, fmt.Errorf("its format has version %.20q, which needs a later evenkeel", version)
	}
	text := func(suffix string) string {
		value, _ := m.Header(letterHeader + suffix)
		return string(value)
	}
	partition, partitionErr := strconv.ParseUint(text("-partition"), 10, 31)
	offset, offsetErr := strconv.ParseInt(text("-offset"), 10, 64)
	millis, timeErr := strconv.ParseInt(text("-time"), 10, 64)
	if text("-topic") == "" || partitionErr != nil || offsetErr != nil || timeErr != nil {
		return l, errors.New("its headers do not say where and when it was first stored")
	}
	l.Group, l.Error = text("-group"), text("-error")
	l.Original = evenkeel.Message{
		Topic: text("-topic"), Partition: int32(partition), Offset: offset, Time: time.UnixMilli(millis),
		Key: m.Key, Value: m.Value,
	}
	for _, h := range m.Headers {
		switch {
		case h.Key == letterHeader+"-moved":
			l.Original.Headers = append(l.Original.Headers,
				evenkeel.Header{Key: route.MovedHeader, Value: h.Value},
				evenkeel.Header{Key: route.MovedForHeader, Value: route.AppendMovedFor(nil, l.Original.Topic, m.Key)})
		case h.Key != letterHeader && h.Key != route.MovedForHeader && !strings.HasPrefix(h.Key, letterHeader+"-"):
			l.Original.Headers = append(l.Original.Headers, h)
		}
	}
	return l, nil
}

// fingerprint names an original record, however many letters there are for it.
type fingerprint [16]byte

// fingerprintOf is a stored format. A note in the ledger is "v1", and then a space
// and a fingerprint in hexadecimal for each record. A note that cannot be read
// stops the run.
//
// A fingerprint is the first 16 bytes of a SHA-256. That covers the original's
// partition, offset, time in milliseconds, topic's length and key's length, each as
// 8 big-endian bytes, and then its topic, key and value. The time and the bytes
// tell apart the records of a topic that was deleted and created again.
func fingerprintOf(m evenkeel.Message) fingerprint {
	hash := sha256.New()
	var numbers []byte
	for _, n := range []int64{int64(m.Partition), m.Offset, m.Time.UnixMilli(), int64(len(m.Topic)), int64(len(m.Key))} {
		numbers = binary.BigEndian.AppendUint64(numbers, uint64(n))
	}
	hash.Write(append(numbers, m.Topic...))
	hash.Write(m.Key)
	hash.Write(m.Value)
	return fingerprint(hash.Sum(nil))
}

// Filter chooses letters. A zero field chooses all.
type Filter struct {
	Topics, Groups, Keys []string

	// Error is text that the last error must contain.
	Error string

	// Since and Until bound when the record was given up. Until is left out.
	Since, Until time.Time
}

func (f Filter) chooses(l Letter) bool {
	among := func(wanted []string, value string) bool { return len(wanted) == 0 || slices.Contains(wanted, value) }
	return among(f.Topics, l.Original.Topic) && among(f.Groups, l.Group) &&
		(len(f.Keys) == 0 || l.Original.Key != nil && among(f.Keys, string(l.Original.Key))) &&
		strings.Contains(l.Error, f.Error) &&
		(f.Since.IsZero() || !l.Time.Before(f.Since)) && (f.Until.IsZero() || l.Time.Before(f.Until))
}
