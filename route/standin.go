package route

// standIns remembers where the keys of one home go while it is unavailable.
// Keys are grouped in buckets, so that memory does not grow with their number.
//
// Hashing alone, even rendezvous hashing, would not do: it moves a key from a
// healthy stand-in whenever a partition that it prefers comes back, and each
// move breaks the key's order once more.
type standIns [256]int32

// StandIn returns an available partition, other than home, for a pinned key.
// The key keeps it for as long as it stays available, and different keys get
// different ones. It reports false if there is none. It counts nothing: pass
// the result to [Router.CountSized] for spreading to make up for the record.
func (r *Router) StandIn(key []byte, home int32) (int32, bool) {
	s := &r.spreader
	if !r.has(home) || !s.hasOtherThan(home) {
		return home, false
	}
	table := r.standIns[home]
	if table == nil {
		table = new(standIns)
		for i := range table {
			table[i] = nowhere
		}
		r.standIns[home] = table
	}
	// The top bits, since keys that share a home may share the bottom ones.
	bucket := int(murmur2(key) >> 24)
	if p := table[bucket]; r.has(p) && s.loads[p].weight > 0 {
		return p, true
	}
	i := bucket + int(home)*len(table)
	if s.open[i%len(s.open)] == home {
		i += 1 + bucket/len(s.open)%(len(s.open)-1)
	}
	table[bucket] = s.open[i%len(s.open)]
	return table[bucket], true
}
