package history

import "github.com/twmb/franz-go/pkg/kgo"

// places checks that each record is where it was allowed, and said, to be.
type places struct {
	*checker
	java     kgo.TopicPartitioner // franz-go's murmur2, not the producer's
	sizes    []int                // that the topic has had, or is about to
	certain  int                  // in sizes: the one that every producer must know by now
	known    []int                // in sizes: the one that each producer has shown that it knows
	released map[Key]bool
	keyed    kgo.Record
}

func newPlaces(c *checker) *places {
	return &places{
		checker:  c,
		java:     kgo.StickyKeyPartitioner(nil).ForTopic(""),
		sizes:    []int{c.FirstPartitions},
		known:    make([]int, len(c.Producers)),
		released: map[Key]bool{},
	}
}

func (p *places) follow(e Event) {
	switch id := ID(e.Value); e.Kind {
	case Growing:
		p.sizes = append(p.sizes, int(e.Value))
	case Grown:
		for p.sizes[p.certain] < int(e.Value) {
			p.certain++
		}
	case Started:
		if int(e.Client) < len(p.known) {
			p.known[e.Client] = 0 // it may first ask a broker that is behind
		}
	case Releasing:
		p.Releases++
		p.released[Key(e.Value)] = true
	case Accepted:
		if l, r := p.find(id); r != nil && r.copies > 0 && !l.Relayed {
			p.judge(id, l.Producer, r)
		}
	case Acknowledged, ReceiptAcknowledged:
		l, r := p.find(id)
		if r == nil || r.copies == 0 {
			return
		}
		if l.Relayed { // Its sidecar has placed it only now.
			p.judge(id, l.Producer, r)
		}
		if !p.isWhereSaid(l, r, e) {
			p.note(Misreported, "id %d was acknowledged as %d/%d at %v", id, e.Partition, e.Offset, p.now)
		}
	}
}

// isWhereSaid lets a stock client name the home of a record that its sidecar has moved.
func (p *places) isWhereSaid(l *life, r *record, e Event) bool {
	if e.Offset >= 0 {
		return p.storedAt(e.Partition, e.Offset) == ID(e.Value) && (l.Relayed || r.partition == e.Partition)
	}
	free := r.moved != notMoved || l.Spreads && p.Key(ID(e.Value)) == NoKey
	return r.partition == e.Partition || l.Relayed && free
}

func (p *places) judge(id ID, producer Producer, r *record) {
	switch key := p.Key(id); {
	case r.moved == notMoved:
		// A stock client chooses its homes, and names them when it is answered.
		if key != NoKey && !producer.Relayed && !p.isHome(id.Producer(), key, int(r.partition)) {
			p.note(AwayFromHome, "id %d, accepted at %v, is on partition %d", id, p.now, r.partition)
		}
	case r.moved == movedReleased && producer.Spreads && p.released[key]:
		p.SpreadReleased++
	case r.moved == movedHot && producer.SpreadsHot && key != NoKey:
		p.SpreadHot++
	case r.moved == movedStalled && producer.Reroutes && key != NoKey:
		p.Rerouted++
	default:
		p.note(MovedUnasked, "id %d, accepted at %v", id, p.now)
	}
}

// isHome lets a producer hear of growth late, but never forget it.
func (p *places) isHome(producer int, key Key, partition int) bool {
	p.keyed.Key = key.Append(p.keyed.Key[:0])
	for i := max(p.known[producer], p.certain); i < len(p.sizes); i++ {
		if p.java.Partition(&p.keyed, p.sizes[i]) == partition {
			p.known[producer] = i
			return true
		}
	}
	return false
}
