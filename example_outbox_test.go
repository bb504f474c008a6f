package evenkeel_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/keeltest"
)

// outbox stands in for a database table of records to send.
type outbox struct {
	mu   sync.Mutex
	rows []*outboxRow
}

type outboxRow struct {
	record evenkeel.Record
	worker int    // all rows of a key have the same one, which keeps their order
	state  string // empty while it is to be sent; then "sent" or "refused"
}

// unsent returns a worker's oldest rows.
func (o *outbox) unsent(worker, most int) (rows []*outboxRow) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, row := range o.rows {
		if row.worker == worker && row.state == "" && len(rows) < most {
			rows = append(rows, row)
		}
	}
	return rows
}

// mark notes what became of a row, and reports whether it is done with.
func (o *outbox) mark(row *outboxRow, outcome error) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch {
	case outcome == nil || errors.Is(outcome, evenkeel.ErrSpooled):
		row.state = "sent"
	case errors.Is(outcome, evenkeel.ErrTooLarge) || errors.Is(outcome, evenkeel.ErrRefused):
		row.state = "refused" // no retry would cure it
	}
	return row.state != ""
}

// relay sends one worker's rows until none is left.
func (o *outbox) relay(ctx context.Context, producer *evenkeel.Producer, worker int) {
	for rows := o.unsent(worker, 100); len(rows) > 0 && ctx.Err() == nil; rows = o.unsent(worker, 100) {
		if !o.send(ctx, producer, rows) {
			time.Sleep(100 * time.Millisecond)
		}
	}
}

// send reports false if some rows have to be sent again.
func (o *outbox) send(ctx context.Context, producer *evenkeel.Producer, rows []*outboxRow) (done bool) {
	records := make([]evenkeel.Record, len(rows))
	for i, row := range rows {
		records[i] = row.record
	}
	receipt, err := producer.Submit(ctx, records...)
	if half := len(rows) / 2; errors.Is(err, evenkeel.ErrTooLarge) && half > 0 {
		// None was accepted, so look for the row that is to blame.
		return o.send(ctx, producer, rows[:half]) && o.send(ctx, producer, rows[half:])
	} else if err != nil {
		return o.mark(rows[0], err)
	}
	_ = receipt.Wait(ctx) // each row's own outcome says more
	done = true
	for i, row := range rows {
		_, outcome := receipt.Outcome(i)
		done = o.mark(row, outcome) && done
	}
	return done
}

// Workers share a producer, and each marks only what its own receipt vouches for.
func ExampleProducer_Submit() {
	ctx := context.Background()
	cluster, err := keeltest.Start(keeltest.Config{Topics: map[string]int32{"orders": 12}})
	if err != nil {
		log.Panic(err)
	}
	defer cluster.Close()
	producer, err := evenkeel.NewProducer(ctx, evenkeel.ProducerConfig{Brokers: cluster.Addrs()})
	if err != nil {
		log.Panic(err)
	}
	defer producer.Close(ctx)

	var table outbox
	for i := range 1000 {
		record := evenkeel.Record{Topic: "orders", Key: fmt.Appendf(nil, "order-%d", i%40), Value: []byte("placed")}
		table.rows = append(table.rows, &outboxRow{record: record, worker: i % 40 % 4})
	}
	table.rows[7].record.Value = make([]byte, 2<<20)

	var workers sync.WaitGroup
	for worker := range 4 {
		workers.Go(func() { table.relay(ctx, producer, worker) })
	}
	workers.Wait()

	states := map[string]int{}
	for _, row := range table.rows {
		states[row.state]++
	}
	fmt.Println(states)
	// Output: map[refused:1 sent:999]
}
