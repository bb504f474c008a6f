package history

import (
	"math/rand/v2"
	"strconv"

	"github.com/evenkeel/evenkeel/internal/logcheck"
)

// Scenario is what the clients and the checker agree on beforehand. Every
// record follows from the seed and its ID, so the history need not hold it.
type Scenario struct {
	Seed            uint64
	FirstPartitions int
	Producers       []Producer
}

// Producer is what one producer was allowed to do.
type Producer struct {
	MemoryBytes int
	Spools      bool
	Reroutes    bool
	Spreads     bool // released keys
	SpreadsHot  bool
	Large       bool // some of its records have up to MaxValueSize
	Relayed     bool // it is a stock client behind a sidecar, which the other fields describe
	KeepsMoving bool // while another partition is stalled
}

// ID names a record. In decimal it reads as the producer plus one, five digits
// of its life and ten of the record's number in that life. So it rises with
// each record of a key, as every producer has keys of its own.
type ID uint64

const (
	idsPerLife     = 10_000_000_000
	idsPerProducer = 100_000 * idsPerLife
)

func NewID(producer, life, number int) ID {
	return ID(producer+1)*idsPerProducer + ID(life)*idsPerLife + ID(number)
}

func (id ID) Producer() int { return int(id/idsPerProducer) - 1 }
func (id ID) Life() int     { return int(id % idsPerProducer / idsPerLife) }
func (id ID) Number() int   { return int(id % idsPerLife) }

// Key is a record's key, by number.
type Key uint32

const NoKey Key = 0

const keyBits = 10

// NewKey returns a producer's busiest key for rank 1, and so on.
func NewKey(producer, rank int) Key { return Key(producer<<keyBits | rank) }

// Append returns nil for NoKey.
func (k Key) Append(dst []byte) []byte {
	if k == NoKey {
		return nil
	}
	return strconv.AppendUint(append(dst, 'k'), uint64(k), 10)
}

// Draw returns a random number that depends only on the seed and the record.
func (s Scenario) Draw(id ID) uint64 {
	var random rand.PCG
	random.Seed(s.Seed^uint64(id)*0x9e3779b97f4a7c15, uint64(id))
	return random.Uint64()
}

// Key gives an eleventh of the records no key, an eleventh rank 1, an eleventh
// ranks 2 and 3, and so on up to 1,023.
func (s Scenario) Key(id ID) Key {
	draw := s.Draw(id)
	bits := draw % (keyBits + 1)
	if bits == keyBits {
		return NoKey
	}
	first := uint64(1) << bits
	return NewKey(id.Producer(), int(first+draw>>16%first))
}

// MaxValueSize is near the most that a topic takes by default.
const MaxValueSize = 1_000_000

// Bad reports whether handlers refuse the record until their fault is fixed.
func (s Scenario) Bad(id ID) bool { return s.Draw(id)>>24%20_011 == 0 }

// ValueSize is mostly small. One value in 64 has up to 4 KiB, so that budgets fill.
func (s Scenario) ValueSize(id ID) int {
	draw := s.Draw(id) >> 32
	if draw%16_384 == 0 && s.Producers[id.Producer()].Large {
		return MaxValueSize >> (draw >> 16 % 5)
	}
	if draw%1024 == 0 && s.Producers[id.Producer()].Large {
		return 8<<10 + int(draw>>16%8192)
	}
	if draw%64 == 0 {
		return logcheck.MinValueSize + int(draw>>8%4064)
	}
	return logcheck.MinValueSize + int(draw>>8%16)
}

// Value appends the record's value.
func (s Scenario) Value(dst []byte, id ID) []byte {
	return logcheck.Value(dst, uint64(id), uint64(id), s.ValueSize(id))
}

// IDOf returns the ID in a value, or 0 if the value is damaged.
func IDOf(value []byte) ID {
	id, _, _ := logcheck.Parse(value)
	return ID(id)
}
