// Package job is the protocol between the benchmark and its workers.
//
// A worker reads a [Job] as one line of JSON, connects, and prints an empty
// line. When it reads an empty line back, it does the work and prints a
// [Result]. Then it waits for the next job.
package job

import (
	"bytes"
	"os"
	"time"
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

	Corpus  string // record i is line i of this file, which starts again at its end
	Warm    int    // records sent before the run, to open connections
	Chunk   int    // records that a sender takes at a time
	Senders int    // goroutines or threads
	Rate    int    // records a second, or zero for as many as the client takes
	Codec   string
	Keyless bool
	Sync    bool // wait for each record's acknowledgement
	Timed   bool // report latencies
	Abandon bool // report after Duration, whatever is unsent
	Spread  string
	OnStall string

	AnyCodec bool // a relay may pack the records again

	Group          string // if set, consume the topic in this group
	Handling       time.Duration
	Concurrency    int
	PartitionOrder bool // one consumer a partition, in place of order by key

	// Without Tuned, a client keeps its defaults for all that follows.
	// With it, so does any setting but Linger that is zero.
	Tuned           bool
	Linger          time.Duration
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

// Result is what a worker saw.
type Result struct {
	Records   int // sent, Warm included, or handled
	CPU, Wall time.Duration
	Compiling time.Duration // the JVM's compilers, which CPU leaves out
	Latencies []time.Duration
	Failed    int // under Abandon, records that the client refused or gave up
	Error     string
}

// Record is one line of a corpus: a key, a tab and a value.
type Record struct{ Key, Value []byte }

// IndexDigits is the length of the line number that starts a value of fixed size.
const IndexDigits = 6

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
const Keys = 100_000

// Number reads the decimal digits in text, and skips everything else.
func Number(text []byte) (n int) {
	for _, c := range text {
		if c >= '0' && c <= '9' {
			n = n*10 + int(c-'0')
		}
	}
	return n
}
