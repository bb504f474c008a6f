package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/bench/internal/job"
	"github.com/evenkeel/evenkeel/route"
)

func nothing() error { return nil }

// produce has the entrant send the row's records to an emptied topic, and checks them.
func (b *bench) produce(r row, e entrant) (sample, error) {
	s, j := sample{}, e.job(r)
	before, err := b.emptyTopic(j.Topic)
	if err != nil {
		return nil, err
	}
	var result job.Result
	if e.isCommand() {
		result, err = b.sendFile(e, j)
	} else {
		result, err = b.sendCorpus(r, e, j, before, s)
	}
	if err != nil {
		return nil, err
	}
	if j.Abandon {
		offered := float64(j.Rate) * j.Duration.Seconds()
		s[storedShare] = 100 * s[storedRate] / float64(j.Rate)
		s[failedShare] = 100 * float64(result.Failed) / offered
		s[blockedShare] = max(0, 100-100*float64(result.Records)/offered)
		return s, nil
	}
	after, err := b.endOffsets(j.Topic)
	if err != nil {
		return nil, err
	}
	stored, sent := after.since(before), result.Early+result.Records
	if stored.total() != int64(sent) {
		return nil, fmt.Errorf("%d records were sent and %d stored", sent, stored.total())
	}
	if b.checking {
		err = b.readBack(r, j, sent)
	} else if slices.Contains(r.Metrics, storedBytes) {
		s[storedBytes], err = b.storedSize(j.Topic, after, stored)
	}
	if err != nil {
		return nil, err
	}
	s.addCosts(result)
	b.latencies = result.Latencies
	s[imbalance] = route.Imbalance(stored)
	if j.Keyless {
		s[toSickBroker] = 100 * float64(stored[sickBroker]) / float64(stored.total())
	}
	return s, nil
}

// sendCorpus starts the clocks once the client has stored something. Under a
// network fault it also notes the rate at which the brokers store records.
func (b *bench) sendCorpus(r row, e entrant, j job.Job, before offsets, s sample) (job.Result, error) {
	ready := func() error { return b.awaitRecord(j.Topic, before) }
	if r.network == nil {
		return b.ask(e, j, ready, nothing)
	}
	defer b.heal()
	return b.ask(e, j, func() error {
		defer r.network(b.cluster)
		return ready()
	}, func() (err error) {
		time.Sleep(j.Skip)
		s[storedRate], err = b.rateOver(j.Topic, j.Duration-j.Skip)
		return err
	})
}

// heal drops the connections first, or the requests that a black hole has held
// would be stored during the next run.
func (b *bench) heal() {
	for id := range int32(len(b.cluster.Addrs())) {
		b.cluster.Refuse(id)
		b.cluster.Heal(id)
	}
}

func (b *bench) sendFile(e entrant, j job.Job) (job.Result, error) {
	path := filepath.Join(b.dir, "records.txt")
	if b.filled != j.Records {
		file, err := os.Create(path)
		if err != nil {
			return job.Result{}, err
		}
		w := bufio.NewWriter(file)
		for i := range j.Records {
			record := b.records[i%len(b.records)]
			fmt.Fprintf(w, "%s\t%s\n", record.Key, record.Write(nil, i))
		}
		if err := errors.Join(w.Flush(), file.Close()); err != nil {
			return job.Result{}, err
		}
		b.filled = j.Records
	}
	return b.runCommand(e, j, path)
}

// consume has the entrant read the whole topic, in a new group.
func (b *bench) consume(r row, e entrant) (sample, error) {
	if b.filled != r.job.Records {
		fill := r
		fill.job.Warm, fill.job.Chunk, fill.job.Senders, fill.job.Codec = 1, 128, 1, "none"
		if _, err := b.produce(fill, entrant{client: franz}); err != nil {
			return nil, err
		}
		b.filled = r.job.Records
	}
	b.groups++
	r.job.Group = fmt.Sprint("group-", b.groups)
	result, err := b.ask(e, e.job(r), nothing, nothing)
	s := sample{}
	s.addCosts(result)
	return s, err
}
