package consumer

import (
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/sleep"
)

// serverSession is the default of the broker's group.consumer.session.timeout.ms, which it does not tell us.
const serverSession = 45 * time.Second

// lease lets calls begin only while the partitions are sure to be ours. franz-go
// reports them lost well after the group has given them away, and under the
// server's assignment not until it is heard again. A member that is cut off would
// work through its windows meanwhile, and write old values over the next owner's.
type lease struct {
	*lifetime
	config  *Config
	held    *holdings
	client  member
	classic atomic.Bool // the member has joined by the classic protocol

	mu        sync.Mutex  // guards what follows
	confirmed time.Time   // when we were last known to be a member; zero if we have been dropped since
	timer     *time.Timer // fires when the lease ends
	warned    bool
}

func (l *lease) session() time.Duration {
	if !l.classic.Load() {
		return min(l.config.SessionTimeout, serverSession)
	}
	return l.config.SessionTimeout
}

// OnBrokerWrite is franz-go's hook, and the only way to learn which protocol it has chosen.
func (l *lease) OnBrokerWrite(_ kgo.BrokerMetadata, key int16, _ int, _, _ time.Duration, _ error) {
	if kmsg.Key(key) == kmsg.JoinGroup {
		l.classic.Store(true)
	}
}

// keep asks the coordinator itself, since franz-go does not tell how its heartbeats
// fare, and sends none during a join, which can take a whole session.
func (l *lease) keep() {
	interval := l.session() / 9
	for wait := interval; sleep.Within(l.life, wait); {
		if wait = interval; l.held.count() == 0 {
			continue
		}
		asked := time.Now()
		switch err := l.confirm(); {
		case err == nil:
			l.renew(asked)
			wait -= time.Since(asked)
		case isDropped(err):
			l.revoke(asked)
		default:
			wait = min(interval, 250*time.Millisecond)
		}
	}
}

// confirm returns nil if the coordinator still counts us as a member.
func (l *lease) confirm() error {
	memberID, generation := l.client.GroupMetadata()
	if l.classic.Load() {
		req := kmsg.NewPtrHeartbeatRequest()
		req.Group, req.MemberID, req.Generation = l.config.Group, memberID, generation
		if l.config.InstanceID != "" {
			req.InstanceID = &l.config.InstanceID
		}
		resp, err := req.RequestWith(l.life, l.client)
		if err == nil {
			err = kerr.ErrorForCode(resp.ErrorCode)
		}
		if errors.Is(err, kerr.RebalanceInProgress) {
			return nil
		}
		return err
	}
	// A heartbeat of ours could take an assignment that is meant for franz-go. Fetching no
	// offsets checks the member too, and as stable ones, fails at a deposed coordinator.
	req := kmsg.NewPtrOffsetFetchRequest()
	req.RequireStable = true
	req.Groups = []kmsg.OffsetFetchRequestGroup{{Group: l.config.Group, MemberID: &memberID, MemberEpoch: generation, Topics: []kmsg.OffsetFetchRequestGroupTopic{}}}
	resp, err := req.RequestWith(l.life, l.client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(resp.ErrorCode)
}

// renew notes that we were a member at that time.
func (l *lease) renew(at time.Time) {
	l.mu.Lock()
	if at.After(l.confirmed) {
		l.confirmed = at
	}
	l.mu.Unlock()
	l.enforce()
}

// revoke notes that we were none, which is no news if we have joined again since.
func (l *lease) revoke(at time.Time) {
	l.mu.Lock()
	if at.After(l.confirmed) {
		l.confirmed = time.Time{}
	}
	l.mu.Unlock()
	l.enforce()
}

// enforce keeps the last quarter of the session for running calls to end in.
func (l *lease) enforce() {
	l.mu.Lock()
	defer l.mu.Unlock()
	left := time.Until(l.confirmed.Add(l.session() * 3 / 4))
	l.held.pool.Fence(left <= 0)
	if l.timer != nil {
		l.timer.Stop()
	}
	switch {
	case left > 0:
		if l.timer = time.AfterFunc(left, l.enforce); l.warned {
			l.warned = false
			l.log.Info("the group has this member; work has resumed")
		}
	case !l.warned && l.held.count() > 0:
		l.warned = true
		l.log.Warn("the group may have given this member's partitions away; starting no more work until it answers")
	}
}
