package evenkeel

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/health"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// refreshGap is the pace of asking for metadata while anything is amiss.
	refreshGap       = 150 * time.Millisecond
	settingsInterval = 30 * time.Second
)

var errRecreated = errors.New("the topic was deleted and created again")

// refresh is the goroutine that keeps leaders, partitions and configs current.
func (p *Producer) refresh() {
	settingsAt := time.Now()
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-p.wakeRefresh:
		case <-time.After(p.config.MetadataInterval):
		}
		if names := p.topicsToRefresh(); len(names) > 0 {
			p.control.Rotate()
			p.refreshMetadata(names)
			if time.Since(settingsAt) >= settingsInterval {
				settingsAt = time.Now()
				p.refreshSettings(names)
			}
		}
		sleep.Within(p.ctx, refreshGap)
	}
}

// topicsToRefresh also forgets failed look-ups, so that the next Send tries again.
func (p *Producer) topicsToRefresh() (names []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.topics, func(_ string, t *topic) bool {
		return t.lanes == nil && !t.loading && time.Since(t.missingSince) >= time.Second
	})
	p.claimSpooledTopics()
	for name, t := range p.topics {
		if t.lanes != nil {
			names = append(names, name)
		}
	}
	return names
}

func (p *Producer) refreshMetadata(names []string) {
	metadata, err := p.control.Metadata(p.ctx, names...)
	if err != nil {
		return // the lanes notice for themselves if it matters
	}
	var recreated []*topic
	p.mu.Lock()
	now := time.Now()
	p.learnBrokers(metadata.Brokers, now)
	for _, name := range names {
		switch t, found := p.topics[name], metadata.Topics[name]; {
		case found.Err != nil:
			p.noteMissing(t, found.Err, now)
		case found.ID == t.id || found.ID == [16]byte{} || t.id == [16]byte{}:
			if !t.missingSince.IsZero() {
				t.missingSince, t.gone = time.Time{}, nil
				p.judgeTopic(t)
			}
			p.applyPartitions(t, found.Partitions, now)
		case found.ID != t.formerID:
			recreated = append(recreated, t)
		}
	}
	p.dispatch(now)
	p.mu.Unlock()

	for _, t := range recreated {
		if found, err := p.control.Describe(p.ctx, t.name); err == nil && found.ID == metadata.Topics[t.name].ID {
			p.replaceTopic(t, found)
		}
	}
}

func (p *Producer) refreshSettings(names []string) {
	all, err := p.control.Settings(p.ctx, names...)
	if err != nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range names {
		if t, settings := p.topics[name], all[name]; t != nil && t.lanes != nil && settings.Err == nil {
			p.applySettings(t, settings)
		}
	}
}

func (p *Producer) noteMissing(t *topic, cause error, now time.Time) {
	switch {
	case t.gone != nil:
	case t.missingSince.IsZero():
		t.missingSince = now
		p.wakeRefresh.raise()
	case now.Sub(t.missingSince) < cluster.TopicGrace:
		p.wakeRefresh.raise()
	default:
		t.gone = cluster.TopicError(t.name, cause)
		p.judgeTopic(t)
		p.logError("the topic can no longer be sent to", "topic", t.name, "cause", t.gone)
		p.announce()
	}
}

func (p *Producer) learnBrokers(addresses map[int32]string, now time.Time) {
	for id, address := range addresses {
		p.learnBroker(id, address, now)
	}
}

func (p *Producer) learnBroker(id int32, address string, now time.Time) {
	b := p.brokers[id]
	if b == nil {
		// Until it has answered, expect it to be as far away as the broker that we asked.
		b = &broker{address: address, pace: health.Pace(p.control.Latency()), patience: health.Patience(p.control.Latency())}
		b.main.broker, b.aside.broker = b, b
		p.brokers[id] = b
	}
	if b.address != address {
		b.address = address
		p.resetLinks(b, errWithdrawn, now)
	}
}

func (p *Producer) applyPartitions(t *topic, partitions []cluster.Partition, now time.Time) {
	if had := len(t.lanes); len(partitions) > had {
		t.router.Resize(int32(len(partitions)))
		for len(t.lanes) < len(partitions) {
			p.addLane(t)
		}
		if had > 0 {
			p.log(levelWarn, "the topic has grown, so keys have new homes, and a key's new records may be read before its old ones",
				"topic", t.name, "from", had, "to", len(partitions))
			p.announce()
		}
	}
	for i, state := range partitions {
		l := t.lanes[i]
		// Without topic ids, epochs that start again are the only sign of a recreated topic.
		maybeRecreated := t.id == [16]byte{} && !l.lastReply.Stored()
		if state.Epoch >= l.state.Epoch || state.Epoch < 0 || maybeRecreated {
			p.setLeader(l, state, now)
		}
	}
}

func (p *Producer) setLeader(l *laneQueue, state cluster.Partition, now time.Time) {
	b, elected := p.brokers[state.Leader], state.Epoch != l.state.Epoch
	l.state = state
	if b == l.broker && b != nil && !elected {
		return
	}
	if b != l.broker {
		l.broker, l.aside = b, false
	}
	if b != nil {
		b.main.retryAt = time.Time{}
		l.window.NewLeader()
	} else {
		p.startWatch()
	}
	p.reweigh(l, now)
	p.offer(l, now)
}

// replaceTopic starts afresh with a topic that has a new id. Records that
// cannot have been stored carry over, if their keys' homes are the same.
func (p *Producer) replaceTopic(old *topic, found cluster.Found) {
	if p.disk != nil {
		p.disk.round.Lock()
		defer p.disk.round.Unlock()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	p.logError("the topic was deleted and created again, so what was stored in it is gone", "topic", old.name)
	for _, l := range old.lanes {
		p.retire(l, now)
	}
	p.lanes = slices.DeleteFunc(p.lanes, func(l *laneQueue) bool { return l.retired })

	t := &topic{name: old.name, formerID: old.id}
	p.topics[t.name], p.recent = t, nil
	if err := p.startTopic(t, found, now); err != nil {
		t.err, t.missingSince = err, now
	}
	for i, l := range old.lanes {
		if t.err == nil && len(t.lanes) == len(old.lanes) {
			p.carryOver(l, t.lanes[i], now)
		}
		p.abandonLane(l, errRecreated)
	}
	p.dispatch(now)
	p.announce()
}

func (p *Producer) retire(l *laneQueue, now time.Time) {
	l.retired = true
	l.unlist()
	l.closeOpen()
	p.budget.Close()
	if l.window.Flying() > 0 {
		p.resetLink(l.link, errWithdrawn, now)
	}
	if p.disk != nil {
		p.disownQueue(l)
	}
}

// carryOver moves the batches behind the last that is in doubt or on disk.
func (p *Producer) carryOver(from, to *laneQueue, now time.Time) {
	stay := len(from.front)
	for stay > 0 && from.front[stay-1].saved == inMemory && !from.window.MayBeStored(stay-1) {
		stay--
	}
	to.front = slices.Concat(from.front[stay:], from.tail)
	from.front, from.tail = from.front[:stay], nil
	for _, q := range to.front {
		p.budget.Charge(&from.account, -q.Cap())
		p.budget.Charge(&to.account, q.Cap())
	}
	p.offer(to, now)
}
