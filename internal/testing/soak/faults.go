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
	for _, f := range plan(r.Seed, r.Faults, r.Gap) {
		sleep.Within(ctx, f.At-time.Since(start))
		if err := await(ctx, "records", accepted.short(int(f.At.Seconds()*r.rate()))); err != nil || ctx.Err() != nil {
			return cmp.Or(running.Wait(), err, ctx.Err())
		}
		sent := accepted.count
		running.Go(func() error {
			turns, inject := r.prepare(f)
			for _, turn := range turns {
				turn.Lock()
				defer turn.Unlock()
			}
			if r.awaitWatches(ctx); ctx.Err() != nil {
				return ctx.Err()
			}
			r.Logger.Info("fault begins", "number", f.Number, "fault", f, "records", sent)
			if err := inject(ctx, f); err != nil {
				return fmt.Errorf("%v: %w", f, err)
			}
			r.Logger.Info("fault is over", "number", f.Number)
			r.mu.Lock()
			defer r.mu.Unlock()
			r.done[f.Kind]++
			return nil
		})
	}
	running.Go(func() error { return await(ctx, "the last records", accepted.short(r.Records)) })
	return running.Wait()
}

// prepare returns the turns that the fault holds while it lasts, and its work.
func (r *run) prepare(f Fault) ([]*sync.Mutex, func(context.Context, Fault) error) {
	type turns = []*sync.Mutex
	switch f.Kind {
	case KillBroker, FreezeBroker, RestartBroker, KillTwoBrokers, FreezeTwoBrokers:
		return turns{&r.processes}, r.hurtBrokers
	case BlackHole, SlowLink, LoseReplies, RefuseLink:
		return turns{&r.links[f.Target]}, r.hurtLink
	case StartInOutage:
		var all turns
		for i := range r.links {
			all = append(all, &r.links[i])
		}
		return append(all, &r.clients[f.Target].turn), r.startInOutage
	case MoveLeader:
		return turns{&r.layout}, r.moveLeader
	case GrowTopic:
		return turns{&r.layout}, r.grow
	case DependencyDown, DependencyFails:
		return turns{&r.dependency}, r.hurtDependency
	case Redrive, KillRedrive:
		return turns{&r.redriving}, r.redriveNow
	default:
		return turns{&r.clients[f.Target].turn}, r.hurtClient
	}
}

// markSick returns the call that takes the mark back.
func (r *run) markSick(ids ...int32) func() {
	for _, id := range ids {
		r.sick[id].Add(1)
	}
	return func() {
		for _, id := range ids {
			r.sick[id].Add(-1)
		}
	}
}

func (r *run) hurtBrokers(ctx context.Context, f Fault) error {
	ids, hurt := []int32{int32(f.Target)}, r.cluster.Kill
	if f.Kind == KillTwoBrokers || f.Kind == FreezeTwoBrokers {
		ids = append(ids, int32(f.Target+1+f.Draw%(brokers-1))%brokers)
	}
	frozen := f.Kind == FreezeBroker || f.Kind == FreezeTwoBrokers
	if frozen {
		hurt = r.cluster.Freeze
	} else if f.Kind == RestartBroker {
		hurt = r.cluster.Stop
	}
	defer r.markSick(ids...)()
	for _, id := range ids {
		if err := hurt(id); err != nil {
			return err
		}
	}
	if !sleep.Within(ctx, f.Lasts) {
		return ctx.Err()
	}
	if len(ids) == 1 { // Without two, Kafka itself may take nothing.
		r.watchHealthy(ctx, f)
	}
	// A start that outlasts the cluster's patience may still end well.
	var healErr error
	if frozen {
		healErr = errors.Join(r.cluster.Thaw(ids[0]), r.cluster.Thaw(ids[len(ids)-1]))
	} else {
		healErr = r.cluster.Restart(ids...)
	}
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
	defer r.markSick(id)()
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
	r.watchHealthy(ctx, f)
	if f.Kind == LoseReplies {
		r.cluster.Refuse(id) // drops the connections, with the replies that they hold
	}
	r.cluster.Heal(id)
	return nil
}

// startInOutage keeps every broker away until the new process has spooled a record.
func (r *run) startInOutage(ctx context.Context, f Fault) error {
	for id := range int32(brokers) {
		defer r.markSick(id)()
		defer r.cluster.Heal(id)
		if f.Draw%2 == 0 {
			r.cluster.Refuse(id)
		} else {
			r.cluster.BlackHole(id)
		}
	}
	sleep.Within(ctx, f.Lasts/2)
	restart := Fault{Kind: KillProducer, Target: f.Target}
	if f.Target == spoolingStock {
		restart.Kind = KillSidecar
	}
	if err := r.hurtClient(ctx, restart); err != nil {
		return err
	}
	r.watch(ctx, history.Event{Kind: history.CutOff, Client: uint8(f.Target), Offset: int32(f.Number)}, func() {})
	return nil
}

func (r *run) hurtClient(ctx context.Context, f Fault) (err error) {
	c, s := r.clients[f.Target], r.sidecars[f.Target]
	switch f.Kind {
	case FreezeProducer, FreezeConsumer:
		return c.freeze(ctx, f.Lasts)
	case KillProducer, KillConsumer:
		c.kill()
	case KillSidecar:
		err = s.kill(ctx)
	case RestartSidecar:
		err = s.stop(ctx)
	default:
		err = c.stop(ctx, hurry)
	}
	switch {
	case err != nil:
		return err
	case s != nil:
		return s.start()
	}
	return c.start()
}

func (r *run) hurtDependency(ctx context.Context, f Fault) error {
	state := unavailable
	if f.Kind == DependencyFails {
		state = failing
	}
	err := r.setCondition(state)
	sleep.Within(ctx, f.Lasts)
	return errors.Join(err, r.setCondition(working))
}

// redriveNow follows a crash with a whole run, as an operator would, since the
// open transaction holds the consumers up.
func (r *run) redriveNow(ctx context.Context, f Fault) (err error) {
	if f.Kind == KillRedrive {
		err = r.redrive(ctx, true)
	}
	if err == nil || errors.Is(err, errRedriveFailed) {
		err = r.redrive(ctx, false)
	}
	if errors.Is(err, errRedriveFailed) {
		return nil
	}
	return err
}

// moveLeader puts an in-sync follower first among a partition's replicas and
// has it elected. It is done only when the partition has another leader.
func (r *run) moveLeader(ctx context.Context, f Fault) error {
	partition, former := int32(f.Draw)%r.size.Load(), int32(-1)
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
	size := int(r.size.Load()) + 1 + f.Draw%3
	r.journal.Add(history.Event{Kind: history.Growing, Value: uint64(size)})
	err := r.retry(ctx, func(ctx context.Context) error {
		if topics, err := r.admin.ListTopics(ctx, topic); err != nil || len(topics[topic].Partitions) == size {
			return err
		}
		answers, err := r.admin.UpdatePartitions(ctx, size, topic)
		return errors.Join(errors.New("the topic has not grown"), err, answers.Error())
	})
	r.mu.Lock()
	defer r.mu.Unlock()
	r.grownAt[size] = time.Now()
	r.size.Store(int32(size))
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
