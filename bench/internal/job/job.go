// Package job is the protocol between the benchmark and its workers.
//
// A worker reads a [Job] as one line of JSON, connects, and prints an empty
// line. When it reads an empty line back, it does the work and prints a
// [Result]. Then it waits for the next job.
package job

import (
	"bytes"
	"encoding/binary"
	"os"
	"time"

	"github.com/evenkeel/evenkeel/internal/workload"
)

// Job is one run of one client.
type Job struct {
	Client  string
	Brokers []string
	Topic   string

	// A run ends after Records, or after Duration unless that is zero.
	// Latencies and stored rates leave out its first Skip.
	Records  int
	Duration time.Duration
	Skip     time.Duration

	// Before the run, a worker sends Warm records to open its connections, then
	// sends for WarmUp to fill its buffers, and waits for all of them.
	Warm   int
	WarmUp time.Duration

	Corpus  string // record i is line i of this file, which starts again at its end
	Chunk   int    // records that a sender takes at a time
	Senders int    // goroutines or threads
	Rate    int    // records a second, or zero for as many as the client takes
	Codec   string // "default" is evenkeel's own
	Keyless bool
	Sync    bool // wait for each record's acknowledgement
	Timed   bool // report latencies
	Abandon bool // report after Duration, whatever is unsent
	Spread  string
	OnStall string
	Lend    bool // evenkeel keeps the caller's bytes

	AnyCodec bool // a relay may pack the records again

	Group       string // if set, consume the topic in this group
	Handling    time.Duration
	Concurrency int

	// Without Tuned, a client keeps its defaults for all that follows.
	// With it, so does any setting but LingerMillis that is zero.
	Tuned           bool
	LingerMillis    int
	Level           int // of the codec
	InFlight        int
	Reuse           Reuse
	JVM             string // flags
	BatchBytes      int
	BufferBytes     int
	BufferRecords   int
	DeliveryTimeout time.Duration
	HandlerBatch    int
	GCPercent       int
	Procs           int

	// Properties are all the settings of Java's clients and of librdkafka.
	Properties map[string]string

	Profile string // a file for a Go worker's CPU profile
}

// Linger is LingerMillis as a duration.
func (j Job) Linger() time.Duration { return time.Duration(j.LingerMillis) * time.Millisecond }

// Reuse says how a sender avoids allocating each record and its value. A client
// that copies values needs only one buffer, under any Reuse but the zero one.
type Reuse string

const (
	Pool   Reuse = "pool"   // each comes back with its outcome
	Window Reuse = "window" // the sender fills BufferRecords of them, flushes, and starts again
)

// Result is what a worker saw.
type Result struct {
	Records   int // sent or handled in the run
	Early     int // sent before it
	CPU, Wall time.Duration
	Compiling time.Duration // the JVM's compilers, which CPU leaves out
	Latencies []time.Duration
	Failed    int // under Abandon, records that the client refused or gave up
	Error     string
}

// Record is one line of a corpus: a key, a tab and a value.
type Record struct{ Key, Value []byte }

// A value's number is eight letters from "a" to "p". In JSON they start its id.
const numberAt, letters = 8, 0x6161616161616161

// Write builds the value of the run's nth record in buf, as an application
// would serialise it. No two values of a run are the same.
func (r *Record) Write(buf []byte, n int) []byte {
	buf = append(buf[:0], r.Value...)
	x := uint64(uint32(n))
	x = (x | x<<16) & 0x0000ffff0000ffff
	x = (x | x<<8) & 0x00ff00ff00ff00ff
	x = (x | x<<4) & 0x0f0f0f0f0f0f0f0f
	binary.BigEndian.PutUint64(buf[numberAt:], x+letters)
	return buf
}

// NumberOf returns the n that a value was written with.
func NumberOf(value []byte) (n int) {
	for _, c := range value[numberAt : numberAt+8] {
		n = n<<4 | int(c-'a')
	}
	return n
}

// ReadCorpus returns a file's records.
func ReadCorpus(path string) ([]Record, error) {
	data, err := os.ReadFile(path)
	var records []Record
	for line := range bytes.Lines(data) {
		key, value, _ := bytes.Cut(line[:len(line)-1], []byte{'\t'})
		records = append(records, Record{key, value})
	}
	return records, err
}

// Keys is the number of keys in an even corpus. Each is "user-" and a number.
const Keys = workload.Customers

// Number reads the decimal digits in text, and skips everything else.
func Number(text []byte) (n int) {
	for _, c := range text {
		if c >= '0' && c <= '9' {
			n = n*10 + int(c-'0')
		}
	}
	return n
}
