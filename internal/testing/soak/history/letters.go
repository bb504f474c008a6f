package history

import (
	"bytes"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// fewRecords is how many good records a consumer may give up before it takes
// plain errors for an outage.
const fewRecords = 3

func (c *checker) addLetter(letter *kgo.Record) {
	partition, offset := -1, -1
	for _, h := range letter.Headers {
		switch number, _ := strconv.Atoi(string(h.Value)); h.Key {
		case "evenkeel-dead-letter-partition":
			partition = number
		case "evenkeel-dead-letter-offset":
			offset = number
		}
	}
	at, id := position{int16(partition), int32(offset)}, IDOf(letter.Value)
	if id == 0 || c.storedAt(at.partition, at.offset) != id || !bytes.Equal(letter.Key, c.Key(id).Append(nil)) {
		c.note(WrongLetter, "%d/%d has id %d, and names %d/%d", letter.Partition, letter.Offset, id, partition, offset)
		return
	}
	c.DeadLetters++
	if first, seen := c.letters[at]; !seen || letter.Timestamp.UnixMilli() < first {
		c.letters[at] = letter.Timestamp.UnixMilli()
	}
}

func (w *work) judgeGivingUp() {
	for at := range w.letters {
		switch id := w.storedAt(at.partition, at.offset); {
		case w.Bad(id):
		case w.failed[at]:
			w.GoodLetters++
		default:
			w.note(GivenUpWrongly, "id %d at %d/%d", id, at.partition, at.offset)
		}
	}
	if w.GoodLetters > fewRecords*w.guesses {
		w.note(GivenUpWrongly, "%d, while consumers met %d outages with plain errors", w.GoodLetters, w.guesses)
	}
}

// judgeRedrives demands a record back once for each place where it was given up,
// however many letters that place has.
func (c *checker) judgeRedrives() {
	owed := map[ID]int{}
	for at := range c.letters {
		owed[c.storedAt(at.partition, at.offset)]++
	}
	for id, n := range owed {
		if c.redriven[id] < n {
			c.note(NotRedriven, "id %d was given up %d times, and came back %d", id, n, c.redriven[id])
		}
	}
	for id, n := range c.redriven {
		if n > owed[id] {
			c.note(RedrivenTwice, "id %d was given up %d times, and came back %d", id, owed[id], n)
		}
	}
}
