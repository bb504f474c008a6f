package main

import (
	"bytes"
	"cmp"
	"fmt"
	"math/rand/v2"
	"strings"

	"github.com/evenkeel/evenkeel/bench/internal/job"
	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/internal/workload"
)

// corpusBytes is more than any codec's window or any batch, so that starting
// the corpus again does not help compression.
const corpusBytes = 16 << 20

// corpus says what a row's records are. Values are access-log text or JSON.
type corpus struct {
	valueBytes int    // zero means one whole log line
	json       bool   // values are order events, keyed by customer
	skewed     bool   // keys are URLs, a few of them hot, and not user ids
	trace      string // a file that gives the keys
	keyFields  string
}

func (c corpus) meanValueBytes() int {
	if c.json {
		return 1000
	}
	return cmp.Or(c.valueBytes, 240)
}

// text returns the corpus as [job.ReadCorpus] reads it.
func (c corpus) text() ([]byte, error) {
	traceKeys, err := c.traceKeys()
	if err != nil {
		return nil, err
	}
	lines := corpusBytes / c.meanValueBytes()
	if len(traceKeys) > 0 {
		lines = len(traceKeys)
	}
	var text, value []byte
	requests, random := workload.New(1), rand.New(rand.NewPCG(1, 1))
	if c.json {
		orders := workload.NewOrders(1)
		for range lines {
			key, event := orders.Next()
			text = fmt.Appendf(text, "%s\t%s\n", key, event)
		}
		return text, nil
	}
	for i := range lines {
		key, line := requests.Next()
		if len(traceKeys) > 0 {
			key = traceKeys[i]
		} else if !c.skewed {
			key = fmt.Appendf(nil, "user-%d", random.IntN(job.Keys))
		}
		if c.valueBytes > 0 {
			value = append(value[:0], line...)
			for len(value) < c.valueBytes {
				_, line = requests.Next()
				value = append(value, line...)
			}
			line = value[:c.valueBytes]
		}
		text = fmt.Appendf(text, "%s\t%s\n", key, line)
	}
	return text, nil
}

func (c corpus) traceKeys() (keys [][]byte, err error) {
	if c.trace == "" {
		return nil, nil
	}
	fields := strings.FieldsFunc(c.keyFields, func(r rune) bool { return r == ',' })
	reader, err := input.Open([]string{c.trace}, input.Config{KeyFields: fields, StripQuery: len(fields) > 0})
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }()
	for reader.Scan() {
		if key := reader.Key(); len(key) > 0 && !bytes.ContainsAny(key, "\t\n") {
			keys = append(keys, bytes.Clone(key))
		}
	}
	if reader.Err() == nil && len(keys) == 0 {
		return nil, fmt.Errorf("%s has no keys", c.trace)
	}
	return keys, reader.Err()
}
