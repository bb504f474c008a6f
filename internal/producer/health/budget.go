// Package health holds the decisions about one partition's queue: how much memory
// it may take, whether it is stalled, and when its batches go. It does no I/O
// and reads no clock.
package health

// Budget shares memory between lanes so that stuck ones cannot take it all,
// even before anyone has noticed that they are stuck.
//
// A quarter is reserved, in equal shares. Past its share, a lane grows only
// while the use of the lane, of its broker and of everyone add up to less than
// the other three quarters. So each level leaves about as much free as it holds.
// Of 64 MiB, one stuck lane stops at 16, and four on one broker at 21 together.
//
// A fixed slice for each lane is simpler, but of 2,000 partitions each would
// get 32 KiB, too little for one large record or for one busy partition.
type Budget struct {
	Limit int

	used  int
	lanes int
}

// Group is the memory of the lanes that one broker leads.
type Group struct{ used int }

// Account is the memory of one lane.
type Account struct {
	used  int
	group *Group
}

// Used is the lane's memory in bytes.
func (a *Account) Used() int { return a.used }

// Join moves the lane to another broker's group.
func (a *Account) Join(g *Group) {
	a.group.used -= a.used
	a.group = g
	a.group.used += a.used
}

// Open adds a lane, in a group of its own.
func (b *Budget) Open() Account {
	b.lanes++
	return Account{group: new(Group)}
}

// Close removes a lane from the sharing. What it holds is still to be given back.
func (b *Budget) Close() { b.lanes-- }

// Used is all lanes' memory in bytes.
func (b *Budget) Used() int { return b.used }

// Share is the memory reserved for each lane.
func (b *Budget) Share() int { return b.Limit / 4 / max(b.lanes, 1) }

// Has reports whether n more bytes exist at all.
func (b *Budget) Has(n int) bool { return b.used+n <= b.Limit }

// Allows reports whether the lane may take n more bytes.
func (b *Budget) Allows(a *Account, n int) bool {
	return b.Has(n) && (a.used+n <= b.Share() || a.used+a.group.used+b.used+n <= b.Limit/4*3)
}

// Suits reports whether a buffer of n bytes is not too large for the lane. One
// that took most of what it may have would leave it idle for each round trip.
func (b *Budget) Suits(a *Account, n int) bool {
	const smallBuffer, overlapping = 16 << 10, 4
	return n <= max(b.Share()/2, smallBuffer) || b.Allows(a, overlapping*n)
}

// Charge adds n bytes to the lane's use, or gives them back if n is negative.
func (b *Budget) Charge(a *Account, n int) {
	a.used += n
	a.group.used += n
	b.used += n
}
