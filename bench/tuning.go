package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"

	"github.com/evenkeel/evenkeel/bench/internal/job"
)

const tuningFile = "tuning.json"

// tuning gives the JSON values of some fields of a [job.Job].
type tuning map[string]json.RawMessage

func (t tuning) String() string {
	text, _ := json.Marshal(t) // each value came from JSON
	return string(text)
}

func (t tuning) with(change tuning) tuning {
	both := tuning{}
	maps.Copy(both, t)
	maps.Copy(both, change)
	return both
}

// tunings holds what the search has found, by row and client.
type tunings map[string]map[string]tuning

func loadTunings(path string) (tunings, error) {
	all := tunings{}
	if err := readJSON(path, &all); err != nil {
		return nil, err
	}
	for row, clients := range all {
		for client, t := range clients {
			if err := overlay(new(job.Job), t.String()); err != nil {
				return nil, fmt.Errorf("%s: %s in the row %s: %w", path, client, row, err)
			}
		}
	}
	return all, nil
}

func (all tunings) keep(path, row, client string, t tuning) error {
	if all[row] == nil {
		all[row] = map[string]tuning{}
	}
	all[row][client] = t
	text, _ := json.MarshalIndent(all, "", "  ") // each value came from JSON
	return os.WriteFile(path, append(text, '\n'), 0o644)
}

// knob is the choices for one setting.
type knob []tuning

func choices[T int | string | job.Reuse](field string, values ...T) (k knob) {
	for _, v := range values {
		text, _ := json.Marshal(v) // numbers and strings cannot fail
		k = append(k, tuning{field: text})
	}
	return k
}

const (
	jvmMemory    = " -Xms1g -Xmx1g -XX:+AlwaysPreTouch -XX:+UseTransparentHugePages"
	largeNursery = "-XX:+UseParallelGC" + jvmMemory
	smallNursery = "-XX:+UseSerialGC -Xmn8m" + jvmMemory // it stays in the CPU's cache
)

// throughputKnobs come in the order in which they matter.
func throughputKnobs(r row, client string) (knobs []knob) {
	codec := func(name string, level int) tuning { return choices("Codec", name)[0].with(choices("Level", level)[0]) }
	if r.job.Codec == defaultCodec && client != floor {
		knobs = append(knobs, knob{codec("snappy", 0), codec("lz4", 0), codec("zstd", 1)})
	} else if r.job.Codec == "zstd" && client != floor {
		knobs = append(knobs, choices("Level", 0, 1))
	}
	batch := choices("BatchBytes", 64<<10, 256<<10, 1_000_000)
	if r.partitions > 100 {
		batch = choices("BatchBytes", 4<<10, 16<<10, 64<<10)
	} else if r.corpus.valueBytes > 32<<10 {
		batch = batch[1:]
	}
	var (
		buffer   = choices("BufferBytes", 1<<20, 4<<20, 16<<20, 64<<20)
		linger   = choices("LingerMillis", 5, 100, 500)
		inFlight = choices("InFlight", 1, 5)
		procs    = choices("Procs", 0, 1)
		gc       = choices("GCPercent", 100, 400, 1600)
	)
	return append(knobs, map[string][]knob{
		floor:      {procs, batch},
		franz:      {procs, buffer, choices("Reuse", "", job.Pool, job.Window), batch, linger, gc},
		java:       {batch, choices("JVM", largeNursery, smallNursery), buffer[2:], choices("Reuse", "", job.Pool), linger, inFlight},
		librdkafka: {buffer[1:], batch, linger[:2], inFlight},
		kcat:       {buffer[1:], batch, linger[:2]},
	}[client]...)
}
