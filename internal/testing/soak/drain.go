package soak

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
)

// drain empties the spools, lets the consumers finish the topic, and has them
// handle the dead letters too.
func (r *run) drain(ctx context.Context) error {
	r.Logger.Info("draining")
	if err := errors.Join(r.setCondition(fixed), stopAll(ctx, r.clients[:producers])); err != nil {
		return err
	}
	for _, s := range r.sidecars {
		if err := errors.Join(r.awaitDrained(ctx, s.client, s.spooled), s.stop(ctx)); err != nil {
			return err
		}
	}
	// This first redrive ends any transaction that a killed one has left open.
	// The second has nothing to race with, since no record is given up any more.
	for range 2 {
		if err := r.retry(ctx, func(context.Context) error { return r.redrive(ctx, false) }); err != nil {
			return err
		}
		if err := r.awaitDrained(ctx, recordConsumer, r.uncommitted); err != nil {
			return err
		}
	}
	return stopAll(ctx, r.clients[producers:])
}

func stopAll(ctx context.Context, clients []*client) error {
	var stopping errgroup.Group
	for _, c := range clients {
		stopping.Go(func() error { return c.stop(ctx, patience) })
	}
	return stopping.Wait()
}

func (r *run) awaitDrained(ctx context.Context, client int, left func(context.Context) (int, error)) error {
	err := await(ctx, "the drain", left)
	if !errors.Is(err, errStoodStill) {
		return err
	}
	r.Logger.Error(err.Error())
	records, _ := left(ctx)
	r.journal.Add(history.Event{Kind: history.Stuck, Client: uint8(client), Value: uint64(records)})
	return nil
}

func (r *run) uncommitted(ctx context.Context) (records int, err error) {
	ends, endsErr := r.admin.ListEndOffsets(ctx, topic)
	commits, commitsErr := r.admin.FetchOffsets(ctx, group)
	for partition, end := range ends[topic] {
		commit, _ := commits.Lookup(topic, partition)
		records += int(max(end.Offset-max(commit.At, 0), 0))
	}
	return records, errors.Join(endsErr, commitsErr, ends.Error(), commits.Error())
}

// errRedriveFailed is no violation, since redrive may give up on a sick cluster.
var errRedriveFailed = errors.New("redrive has failed: see its log")

// redrive runs the command. If it is to crash, that happens in its transaction.
func (r *run) redrive(ctx context.Context, crash bool) error {
	child, err := r.startLogged(r.command("redrive", "-t", deadTopic), "redrive")
	if err != nil {
		return err
	}
	defer kill(child)
	if crash {
		running, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		go func() { <-child.Exited(); cancel() }()
		for sleep.Within(running, 20*time.Millisecond) {
			const id = deadTopic + ".evenkeel-redriven"
			if found, _ := r.admin.DescribeTransactions(running, id); found[id].State == "Ongoing" {
				return nil
			}
		}
	}
	if err := awaitExit(ctx, child, patience); err != nil {
		return err
	}
	if child.Err() != nil {
		return errors.Join(errRedriveFailed, child.Err())
	}
	return nil
}
