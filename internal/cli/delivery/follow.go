package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/follow"
	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// pollEvery is how long a new line may wait. Polling, unlike notices of changes, works on every file system.
	pollEvery = 50 * time.Millisecond
	// saveEvery bounds what is sent again after a crash.
	saveEvery = time.Second
	// groupBytes of records share a receipt. The least memory that a producer can have takes twice as much.
	groupBytes = 64 << 10
)

// FollowHelp is the help of --follow.
const FollowHelp = "keep reading the files as they grow and are rotated, from where the last run stopped"

// Following is a delivery of files that grow.
type Following struct {
	*Delivery
	Files *follow.Follower

	group    []evenkeel.Record // not submitted yet
	places   []input.Place     // of those
	text     []byte            // which their keys and values are in
	receipts []*evenkeel.Receipt
}

// checkpoint is places that may be saved once some records are safe, with all before them.
type checkpoint struct {
	places   follow.Places
	receipts []*evenkeel.Receipt
}

// StartFollowing is Start for --follow. The caller must call Run and then Finish.
func StartFollowing(cmd *cobra.Command, f *flags.Producer, in *flags.Input, names []string) (*Following, error) {
	config, err := in.Config(cmd)
	if err != nil {
		return nil, err
	}
	if err := follow.Check(names); err != nil {
		return nil, term.AsUsage(err)
	}
	state, err := stateDir()
	if err != nil {
		return nil, fmt.Errorf("--follow has nowhere to keep its place: %w\nName a directory in XDG_STATE_HOME", err)
	}
	d, err := Start(cmd, f)
	if err != nil {
		return nil, err
	}
	d.patient = true
	following := &Following{Delivery: d}
	if following.Files, err = d.openFiles(names, config, state); err != nil {
		d.Release()
		return nil, err
	}
	d.ShowProgress(func() (int64, int64) { return 0, 0 })
	return following, nil
}

func (d *Delivery) openFiles(names []string, config input.Config, state string) (*follow.Follower, error) {
	if d.config.Acks == evenkeel.AcksNone {
		return nil, term.Usagef("--follow needs acknowledgements to move its place, so it does not go with acks=0")
	}
	if d.destination == "" {
		if _, err := d.findSpools(d.topic, true); err != nil {
			return nil, err
		}
	}
	return follow.Open(names, follow.Config{Dir: filepath.Join(state, "places", d.destination), Input: config, Logger: d.config.Logger})
}

// Run sends what recordOf makes of each of the files' records, until a signal or an error.
// It returns nil only if the places cover all that was read, and no line was lost.
func (f *Following) Run(recordOf func(*input.Reader) *evenkeel.Record) error {
	defer f.Files.Close()
	ctx, stop := context.WithCancel(f.cmd.Context())
	defer stop()
	checkpoints, saved := make(chan checkpoint), make(chan error, 1)
	go func() {
		defer stop()
		saved <- save(checkpoints)
	}()

	sendErr := f.send(ctx, recordOf, checkpoints)
	close(checkpoints)
	_ = f.closeProducer() // Now every receipt has its outcomes. Finish reports the error.
	saveErr := <-saved
	if sendErr == nil && saveErr == nil {
		saveErr = checkpoint{f.Files.Places(), f.receipts}.save()
	}
	return errors.Join(sendErr, saveErr, f.Files.Err(), f.Files.Losses())
}

// send returns nil if it has submitted or refused every record that it has read.
func (f *Following) send(ctx context.Context, recordOf func(*input.Reader) *evenkeel.Record, checkpoints chan<- checkpoint) error {
	for savedAt := time.Now(); ctx.Err() == nil && f.Files.Err() == nil; {
		more, err := f.gather(recordOf)
		if err = cmp.Or(err, f.submit()); err != nil {
			return err
		}
		if time.Since(savedAt) >= saveEvery {
			savedAt = time.Now()
			select {
			case checkpoints <- checkpoint{f.Files.Places(), f.receipts}:
				f.receipts = nil
			default: // The last one still waits for Kafka.
			}
		}
		if !more {
			sleep.Within(ctx, pollEvery)
		}
	}
	return nil
}

// gather fills the group, and reports whether more records may be ready.
func (f *Following) gather(recordOf func(*input.Reader) *evenkeel.Record) (more bool, err error) {
	f.group, f.places, f.text = f.group[:0], f.places[:0], f.text[:0]
	for f.Files.Scan() {
		reader := f.Files.Reader()
		record, place := *recordOf(reader), input.Place{File: reader.File(), Line: reader.Line()}
		if err := f.admit(&record, place.File, place.Line); err != nil {
			return false, err
		}
		record.Key, record.Value = f.keep(record.Key), f.keep(record.Value)
		f.group, f.places = append(f.group, record), append(f.places, place)
		if f.limiter != nil || len(f.text)+len(f.group)*64 >= groupBytes {
			return true, nil
		}
	}
	return false, nil
}

// keep copies bytes that the next Scan would overwrite. Null and empty stay apart.
func (f *Following) keep(data []byte) []byte {
	if len(data) == 0 {
		return data
	}
	f.text = append(f.text, data...)
	return f.text[len(f.text)-len(data):]
}

// submit tries the records one by one if the group is not taken, since that may be one record's fault.
func (f *Following) submit() error {
	submit := func(records ...evenkeel.Record) error {
		receipt, err := f.producer.Submit(f.ctx, records...)
		if err == nil {
			f.receipts = append(f.receipts, receipt)
		}
		return err
	}
	if len(f.group) == 0 || submit(f.group...) == nil {
		return nil
	}
	for i, record := range f.group {
		for again := true; again; {
			var err error
			if again, err = f.judge(submit(record), f.places[i].File, f.places[i].Line); err != nil {
				return err
			}
		}
	}
	return nil
}

func save(checkpoints <-chan checkpoint) error {
	for c := range checkpoints {
		if err := c.save(); err != nil {
			return err
		}
	}
	return nil
}

// save passes only one kind of failed record: one that is too large would fail in
// every later run too, and no line after it would ever be sent.
func (c checkpoint) save() error {
	for _, receipt := range c.receipts {
		if receipt.Wait(context.Background()) == nil { // Closing the producer ends the wait.
			continue
		}
		for i := range receipt.Len() {
			_, err := receipt.Outcome(i)
			if err != nil && !errors.Is(err, evenkeel.ErrSpooled) && !errors.Is(err, evenkeel.ErrTooLarge) {
				return fmt.Errorf("the place stays before a record that failed, so the next run sends it again, with some that are stored already: %w", err)
			}
		}
	}
	return c.places.Save()
}
