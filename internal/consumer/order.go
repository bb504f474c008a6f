package consumer

import (
	"hash/maphash"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/attempt"
	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// ordering says which records must run one after another.
type ordering struct {
	config *Config
	seed   maphash.Seed
}

func (o ordering) apply(pool *dispatch.Config) {
	switch {
	case o.config.PartitionOrder:
		pool.KeyOf = func(*kgo.Record) (uint64, bool) { return 0, true }
	case o.config.OrderKey != nil:
		pool.KeyOf = func(r *kgo.Record) (uint64, bool) { return uint64(r.ProducerID), r.ProducerEpoch != 0 }
	case o.config.Released != nil:
		pool.ByKey, pool.Freed = true, func(r *kgo.Record) bool { return o.config.Released(r.Topic, r.Key) }
		pool.KeyOf = func(r *kgo.Record) (uint64, bool) {
			key, ordered := o.byKey(r)
			return key, ordered && !o.config.Released(r.Topic, r.Key)
		}
	default:
		pool.ByKey, pool.KeyOf = true, o.byKey
	}
}

// byKey takes two keys with one 64-bit hash, under a random seed, for the same.
func (o ordering) byKey(r *kgo.Record) (uint64, bool) {
	if r.Key == nil {
		return 0, false
	}
	if len(r.Headers) > 0 {
		if _, moved := attempt.Moved(r.Topic, r.Key, r.Headers); moved {
			return 0, false
		}
	}
	return maphash.Bytes(o.seed, r.Key), true
}

// prepare calls the user's OrderKey, which may be slow, outside the pool's lock.
// It keeps the answer in two fields that no handler sees.
func (o ordering) prepare(records []*kgo.Record) {
	if o.config.OrderKey == nil {
		return
	}
	for _, r := range records {
		if r.ProducerEpoch = 0; r.Attrs.IsControl() {
			continue
		}
		if key := o.config.OrderKey(r); key != nil {
			r.ProducerID, r.ProducerEpoch = int64(maphash.Bytes(o.seed, key)), 1
		}
	}
}
