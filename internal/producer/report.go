package producer

import (
	"context"
	"time"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

// Result is the outcome of one accepted record.
type Result struct {
	Record   Record
	Position Position
	Err      error
}

// reporter does what must run outside the lock: callbacks and logging.
type reporter struct {
	*core
	lanes *laneSet

	endings []ending      // whose callbacks are still to run
	last    bool          // no more will come
	done    chan struct{} // closed once the last has run
}

// ending is a batch that has its outcome.
type ending struct {
	lane   *lane
	batch  *queued
	offset int64
	err    error
}

// run is the goroutine that runs callbacks and writes the log.
func (rp *reporter) run() {
	defer close(rp.done)
	for range rp.wakeReport {
		rp.mu.Lock()
		notices, endings, last := rp.notices, rp.endings, rp.last
		rp.notices, rp.endings = nil, nil
		rp.mu.Unlock()

		for _, n := range notices {
			rp.config.Logger.Log(context.Background(), n.level, n.message, n.args...)
		}
		for _, o := range endings {
			rp.callBack(o)
			rp.mu.Lock()
			rp.lanes.releaseLocked(o.lane, o.batch)
			rp.mu.Unlock()
		}
		if last {
			return
		}
	}
}

func (rp *reporter) callBack(o ending) {
	callback := rp.config.OnSuccess
	if o.err != nil {
		callback = rp.config.OnFailure
	}
	if callback == nil {
		rp.config.Logger.Error("records were not delivered", "records", o.batch.Count(), "cause", o.err)
		return
	}
	for i, r := range o.batch.Records() {
		if o.batch.Whole() {
			r.Named, r.Home = true, o.lane.partition
		}
		callback(Result{
			Record:   Record{Record: r, Topic: o.lane.topic.name, Time: time.UnixMilli(r.Millis), Fixed: r.Named && r.Mobility == batch.Fixed},
			Position: positionOf(o.lane.partition, o.offset, i),
			Err:      o.err,
		})
	}
}
