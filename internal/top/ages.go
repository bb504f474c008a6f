package top

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// mostProbes bounds the requests of one reading to one broker. An age takes
// about ten, and a request can name a partition only once.
const mostProbes = 100

// askAges asks each leader for the offsets that tell how old the groups' unread records are.
func (w *Watcher) askAges() (answered []chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	b, now := &w.board, time.Now()
	unread, led := b.unread(), map[int32]map[*partition][]int64{}
	for _, p := range b.byPlace {
		p.history.keep(unread[p])
		if len(unread[p]) == 0 || b.partitionProblem(p, now) != "" || w.probing[p.leader] {
			continue
		}
		if led[p.leader] == nil {
			led[p.leader] = map[*partition][]int64{}
		}
		led[p.leader][p] = unread[p]
	}
	for broker, wanted := range led {
		address, done := b.addresses[broker], make(chan struct{})
		w.probing[broker], answered = true, append(answered, done)
		w.asking.Go(func() {
			defer close(done)
			w.probe(address, wanted)
			w.update(func(*board) { delete(w.probing, broker) })
		})
	}
	return answered
}

// probe leaves an age unknown if the broker fails. The other questions report on that.
func (w *Watcher) probe(address string, wanted map[*partition][]int64) {
	for range mostProbes {
		var moments map[topicPartition]int64
		w.update(func(b *board) { moments = b.openQuestions(wanted, time.Now()) })
		if len(moments) == 0 {
			return
		}
		response, err := w.prober.AskBroker(w.ctx, address, offsetsRequest(moments))
		if err != nil {
			return
		}
		w.update(func(b *board) {
			b.eachAnswer(response.(*kmsg.ListOffsetsResponse), func(p *partition, answer kmsg.ListOffsetsResponseTopicPartition) {
				if answer.ErrorCode != 0 || len(p.history) == 0 {
					delete(wanted, p)
					return
				}
				p.history.add(mark{moments[p.place], answer.Offset})
			})
		})
	}
}

// openQuestions gives a moment to ask about for each partition that has an age still to find.
func (b *board) openQuestions(wanted map[*partition][]int64, now time.Time) map[topicPartition]int64 {
	moments := map[topicPartition]int64{}
	for p, offsets := range wanted {
		for _, offset := range offsets {
			if millis, open := p.history.question(offset, now, b.resolution); open {
				moments[p.place] = millis
				break
			}
		}
	}
	return moments
}
