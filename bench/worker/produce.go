package main

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/evenkeel/evenkeel/bench/internal/job"
)

// producer adapts a client.
type producer struct {
	sender func() send  // called once for each goroutine
	flush  func() error // waits for every record so far
	close  func()
}

// send writes each record's value, numbered from first, into memory that the
// client allows it to use, and hands it over. It blocks while the client is full.
type send func(records []job.Record, first int)

// producers holds a constructor for each client, which tells the outcomes of
// every failure, and of every success if the job is timed.
var producers = map[string]func(job.Job, *outcomes) (producer, error){
	"evenkeel": openEvenkeel,
	"franz-go": openFranz,
}

type outcomes struct {
	sentAt []atomic.Int64 // by line of the corpus; zero for a record that is not timed
	failed atomic.Int64

	mu        sync.Mutex
	firstErr  error
	latencies []time.Duration
}

func (o *outcomes) fail(err error) {
	if o.failed.Add(1) == 1 {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.firstErr = err
	}
}

// done takes any record's outcome.
func (o *outcomes) done(value []byte, err error) {
	if err != nil {
		o.fail(err)
	} else if o.sentAt != nil {
		if sent := o.sentAt[job.NumberOf(value)%len(o.sentAt)].Load(); sent != 0 {
			latency := time.Since(epoch) - time.Duration(sent)
			o.mu.Lock()
			defer o.mu.Unlock()
			o.latencies = append(o.latencies, latency)
		}
	}
}

// load gives a client the records of one job.
type load struct {
	job.Job
	outcomes
	senders []send
	corpus  []job.Record
	next    atomic.Int64 // every record before it has been taken by a sender
}

// lastCorpus spares short turns the reading of their file.
var lastCorpus struct {
	path    string
	records []job.Record
}

func corpusOf(j job.Job) (_ []job.Record, err error) {
	if lastCorpus.path != j.Corpus {
		if lastCorpus.records, err = job.ReadCorpus(j.Corpus); err != nil {
			return nil, err
		}
		lastCorpus.path = j.Corpus
	}
	if j.Keyless {
		for i := range lastCorpus.records {
			lastCorpus.records[i].Key = nil
		}
	}
	return lastCorpus.records, nil
}

func produce(j job.Job) (result job.Result, err error) {
	l := &load{Job: j}
	if l.corpus, err = corpusOf(j); err != nil {
		return result, err
	}
	if j.Timed {
		l.sentAt = make([]atomic.Int64, len(l.corpus))
	}
	runtime.GC() // of the last job
	client, err := producers[j.Client](j, &l.outcomes)
	if err != nil {
		return result, err
	}
	for range j.Senders {
		l.senders = append(l.senders, client.sender())
	}
	l.sendRange(l.senders[0], 0, j.Warm)
	l.next.Store(int64(j.Warm))
	if j.WarmUp > 0 {
		l.start(j.WarmUp).Wait()
	}
	if err := client.flush(); err != nil {
		return result, err
	}
	early := l.taken()

	watch := awaitStart(j)
	senders := l.start(j.Duration)
	if j.Abandon {
		time.Sleep(j.Duration)
		return job.Result{Records: l.taken() - early, Failed: int(l.failed.Load())}, nil
	}
	senders.Wait()
	err = client.flush()
	result = watch.stop(l.taken() - early)
	client.close()
	result.Early, result.Latencies = early, l.latencies
	if l.firstErr != nil {
		err = fmt.Errorf("%d records failed, the first with: %w", l.failed.Load(), l.firstErr)
	}
	return result, err
}

func (l *load) taken() int { return min(int(l.next.Load()), l.Records) }

// start has every sender go on for d, or without end if that is zero, until the records run out.
func (l *load) start(d time.Duration) *sync.WaitGroup {
	var senders sync.WaitGroup
	began, first := time.Now(), l.taken()
	for _, send := range l.senders {
		senders.Go(func() {
			for d == 0 || time.Since(began) < d {
				from := int(l.next.Add(int64(l.Chunk))) - l.Chunk
				to := min(from+l.Chunk, l.Records)
				if from >= to {
					return
				}
				if l.Rate > 0 {
					time.Sleep(time.Duration(from-first)*time.Second/time.Duration(l.Rate) - time.Since(began))
				}
				if l.Timed && time.Since(began) >= l.Skip {
					l.noteSending(from, to)
				}
				l.sendRange(send, from, to)
			}
		})
	}
	return &senders
}

func (l *load) noteSending(from, to int) {
	now := time.Since(epoch)
	for i := from; i < to; i++ {
		l.sentAt[i%len(l.corpus)].Store(int64(now))
	}
}

func (l *load) sendRange(send send, from, to int) {
	for from < to {
		records := l.corpus[from%len(l.corpus):]
		records = records[:min(len(records), to-from)]
		send(records, from)
		from += len(records)
	}
}
