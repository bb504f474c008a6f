package main

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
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
		s[blockedShare] = max(0, 100-100*float64(result.Records-j.Warm)/offered)
		return s, nil
	}
	after, err := b.endOffsets(j.Topic)
	if err != nil {
		return nil, err
	}
	stored := after.since(before)
	if stored.total() != int64(result.Records) {
		return nil, fmt.Errorf("%d records were sent and %d stored", result.Records, stored.total())
	}
	if b.round == 0 {
		if s[storedBytes], err = b.readBack(r, j, result.Records); err != nil {
			return nil, err
		}
	}
	if !e.isCommand() {
		result.Records -= j.Warm
	}
	s.addCosts(result)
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
	if !b.hasInput {
		file, err := os.Create(path)
		if err != nil {
			return job.Result{}, err
		}
		w := bufio.NewWriter(file)
		for i := range j.Records {
			record := b.records[i%len(b.records)]
			fmt.Fprintf(w, "%s\t%s\n", record.Key, record.Value)
		}
		if err := errors.Join(w.Flush(), file.Close()); err != nil {
			return job.Result{}, err
		}
		b.hasInput = true
	}
	return b.runCommand(e, j, path)
}

// consume has the entrant read the whole topic, in a new group.
func (b *bench) consume(r row, e entrant) (sample, error) {
	if !b.hasInput {
		fill := r
		fill.job.Warm, fill.job.Chunk, fill.job.Senders, fill.job.Codec = 1, 128, 1, "none"
		if _, err := b.produce(fill, entrant{client: franz}); err != nil {
			return nil, err
		}
		b.hasInput = true
	}
	b.groups++
	r.job.Group = fmt.Sprint("group-", b.groups)
	result, err := b.ask(e, e.job(r), nothing, nothing)
	s := sample{}
	s.addCosts(result)
	return s, err
}

// drain has the entrant write a backlog, and times equally slow consumers, one a partition.
func (b *bench) drain(r row, e entrant) (sample, error) {
	written, err := b.produce(r, e)
	if err != nil {
		return nil, err
	}
	b.hasInput, r.job.PartitionOrder = true, true
	read, err := b.consume(r, entrant{client: evenkeel})
	return sample{drainTime: float64(r.job.Records) / read[perSecond], imbalance: written[imbalance]}, err
}
