package soak

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel/internal/sleep"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
)

// hurry is the deadline of a Close that is meant to leave records behind.
const hurry = 1500 * time.Millisecond

// injectAll carries out the plan, and returns with every fault healed and
// enough records accepted. A fault waits for its time and for its share of the
// records, so that a slow machine does not send most of them in peace.
func (r *run) injectAll(ctx context.Context) error {
	running, ctx := errgroup.WithContext(ctx)
	start, accepted := time.Now(), tally{journal: r.journal, kind: history.Accepted}
	for i, f := range plan(r.Seed, r.Faults, r.Gap) {
		sleep.Within(ctx, f.At-time.Since(start))
		if err := await(ctx, "records", accepted.short(int(f.At.Seconds()*r.rate()))); err != nil || ctx.Err() != nil {
			return cmp.Or(running.Wait(), err, ctx.Err())
		}
		sent := accepted.count
		running.Go(func() error {
			turn, inject := r.prepare(f)
			turn.Lock()
			defer turn.Unlock()
			if ctx.Err() != nil {
				return ctx.Err()
			}
			r.Logger.Info("fault begins", "number", i, "fault", f, "records", sent)
			if err := inject(ctx, f); err != nil {
				return fmt.Errorf("%v: %w", f, err)
			}
			r.Logger.Info("fault is over", "number", i)
			r.mu.Lock()
			defer r.mu.Unlock()
			r.done[f.Kind]++
			return nil
		})
	}
	running.Go(func() error { return await(ctx, "the last records", accepted.short(r.Records)) })
	return running.Wait()
}

// prepare returns the lock that the fault holds while it lasts, and its work.
func (r *run) prepare(f Fault) (*sync.Mutex, func(context.Context, Fault) error) {
	switch f.Kind {
	case KillBroker, FreezeBroker, RestartBroker:
		return &r.oneBroker, r.hurtBroker
	case BlackHole, SlowLink, LoseReplies, RefuseLink:
		return &r.links[f.Target], r.hurtLink
	case MoveLeader:
		return &r.layout, r.moveLeader
	case GrowTopic:
		return &r.layout, r.grow
	default:
		return &r.clients[f.Target].turn, r.hurtClient
	}
}

func (r *run) hurtBroker(ctx context.Context, f Fault) error {
	id := int32(f.Target)
	hurt, heal := r.cluster.Kill, func(id int32) error { return r.cluster.Restart(id) }
	switch f.Kind {
	case FreezeBroker:
		hurt, heal = r.cluster.Freeze, r.cluster.Thaw
	case RestartBroker:
		hurt = r.cluster.Stop
	}
	if err := hurt(id); err != nil {
		return err
	}
	if !sleep.Within(ctx, f.Lasts) {
		return ctx.Err()
	}
	// A start that outlasts the cluster's patience may still end well.
	healErr := heal(id)
	for attempt := 1; ; attempt++ {
		if err := r.cluster.WaitInSync(topic); err == nil {
			return nil
		} else if attempt == 3 || ctx.Err() != nil {
			return errors.Join(healErr, err)
		}
	}
}

func (r *run) hurtLink(ctx context.Context, f Fault) error {
	id := int32(f.Target)
	switch f.Kind {
	case BlackHole:
		r.cluster.BlackHole(id)
	case SlowLink:
		r.cluster.Delay(id, time.Duration(20+2*f.Draw)*time.Millisecond)
	case LoseReplies:
		r.cluster.Delay(id, time.Hour)
	case RefuseLink:
		r.cluster.Refuse(id)
	}
	sleep.Within(ctx, f.Lasts)
	if f.Kind == LoseReplies {
		r.cluster.Refuse(id) // drops the connections, with the replies that they hold
	}
	r.cluster.Heal(id)
	return nil
}

func (r *run) hurtClient(ctx context.Context, f Fault) error {
	c := r.clients[f.Target]
	switch f.Kind {
	case FreezeProducer, FreezeConsumer:
		return c.freeze(ctx, f.Lasts)
	case KillProducer, KillConsumer:
		c.kill()
	default:
		if err := c.stop(ctx, hurry); err != nil {
			return err
		}
	}
	return c.start()
}

// moveLeader puts an in-sync follower first among a partition's replicas and
// has it elected. It is done only when the partition has another leader.
func (r *run) moveLeader(ctx context.Context, f Fault) error {
	partition, former := int32(f.Draw%r.size), int32(-1)
	return r.retry(ctx, func(ctx context.Context) error {
		topics, err := r.admin.ListTopics(ctx, topic)
		state, found := topics[topic].Partitions[partition]
		if err != nil || !found || state.Leader < 0 {
			return errors.Join(errors.New("the partition has no leader"), err)
		}
		if former < 0 {
			former = state.Leader
		}
		if state.Leader != former {
			return nil
		}
		heir := slices.IndexFunc(state.Replicas, func(id int32) bool { return id != former && slices.Contains(state.ISR, id) })
		if heir < 0 {
			return errors.New("no follower is in sync")
		}
		replicas := slices.Concat(state.Replicas[heir:], state.Replicas[:heir])
		_, assignErr := r.admin.AlterPartitionAssignments(ctx, kadm.AlterPartitionAssignmentsReq{topic: {partition: replicas}})
		_, electErr := r.admin.ElectLeaders(ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{topic: {partition: {}}})
		return errors.Join(errors.New("the leader has not changed"), assignErr, electErr)
	})
}

func (r *run) grow(ctx context.Context, f Fault) error {
	r.size += 1 + f.Draw%3
	r.journal.Add(history.Event{Kind: history.Growing, Value: uint64(r.size)})
	err := r.retry(ctx, func(ctx context.Context) error {
		if topics, err := r.admin.ListTopics(ctx, topic); err != nil || len(topics[topic].Partitions) == r.size {
			return err
		}
		answers, err := r.admin.UpdatePartitions(ctx, r.size, topic)
		return errors.Join(errors.New("the topic has not grown"), err, answers.Error())
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.grownAt[r.size] = time.Now()
	return err
}

// retry bounds each attempt, since it may go to a frozen broker.
func (r *run) retry(ctx context.Context, attempt func(context.Context) error) error {
	for start := time.Now(); ; {
		brief, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := attempt(brief)
		cancel()
		if err == nil || time.Since(start) > patience || !sleep.Within(ctx, 300*time.Millisecond) {
			return err
		}
	}
}
