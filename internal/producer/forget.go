package producer

import (
	"maps"
	"slices"
	"time"
)

const (
	// idleTopic is how long an unused topic keeps its lanes, and with them its shares of the memory.
	idleTopic = 5 * time.Minute
	// idleMissingTopic is the same for one that does not exist.
	idleMissingTopic = 30 * time.Second
)

// forgetIdle drops the topics that nobody sends to any more, and the brokers that lead none of the rest.
func (ct *catalog) forgetIdle() {
	ct.mu.Lock()
	now := time.Now()
	ct.links.forgetBrokersLocked(now)
	idle := slices.DeleteFunc(slices.Collect(maps.Values(ct.byName)), func(t *topic) bool { return !ct.isIdleLocked(t, now) })
	ct.mu.Unlock()
	if len(idle) == 0 {
		return
	}
	ct.disk.round.Lock()
	defer ct.disk.round.Unlock()
	ct.mu.Lock()
	defer ct.mu.Unlock()
	for _, t := range idle {
		if ct.isIdleLocked(t, now) {
			delete(ct.byName, t.name)
			for _, l := range t.lanes {
				ct.lanes.retireLocked(l, now)
			}
		}
	}
	ct.lanes.all, ct.recent = slices.DeleteFunc(ct.lanes.all, func(l *lane) bool { return l.retired }), nil
	ct.announceLocked()
}

func (ct *catalog) isIdleLocked(t *topic, now time.Time) bool {
	patience := idleTopic
	if t.lanes == nil || t.gone != nil {
		patience = idleMissingTopic
	}
	if t.loading || t.remembered || now.Sub(t.usedAt) < patience {
		return false
	}
	for id := range ct.disk.unclaimed {
		if id.Topic == t.name {
			return false // Stats needs the topic to tell that these are stranded
		}
	}
	return !slices.ContainsFunc(t.lanes, func(l *lane) bool { return l.hasWork() || l.account.Used() > 0 || l.disk.acked > 0 })
}

// forgetBrokersLocked closes the links that no lane uses, and drops the brokers that have also left the cluster.
func (lk *linkSet) forgetBrokersLocked(now time.Time) {
	used := map[*broker]bool{}
	for _, l := range lk.lanes.all {
		if used[l.broker] = true; l.link != nil {
			used[l.link.broker] = true
		}
	}
	for id, b := range lk.brokers {
		if used[b] {
			continue
		}
		lk.resetBrokerLocked(b, errWithdrawn, now)
		if _, listed := lk.listed[id]; !listed {
			delete(lk.brokers, id)
		}
	}
}
