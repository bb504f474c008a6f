package soak

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// Kind is a kind of fault.
type Kind string

const (
	KillBroker      Kind = "broker killed"
	FreezeBroker    Kind = "broker frozen"
	RestartBroker   Kind = "broker restarted gracefully"
	BlackHole       Kind = "black hole"
	SlowLink        Kind = "slow link"
	LoseReplies     Kind = "replies lost"
	RefuseLink      Kind = "connections refused"
	MoveLeader      Kind = "leader moved"
	GrowTopic       Kind = "topic grown"
	KillProducer    Kind = "producer killed"
	FreezeProducer  Kind = "producer frozen"
	RestartProducer Kind = "producer closed in a hurry"
	KillConsumer    Kind = "consumer killed"
	FreezeConsumer  Kind = "consumer frozen"
	RestartConsumer Kind = "consumer stopped"
)

// share is one kind's part in every plan.
type share struct {
	kind    Kind
	weight  int
	targets []int
	longest time.Duration // the shortest is a fifth of it
}

var (
	anyBroker   = []int{0, 1, 2, 3, 4}
	anyProducer = []int{0, 0, 0, 1, 1, 2, 3, 4} // mostly those with a spool
	anyConsumer = []int{5, 6}
)

// mix is in hundredths. A broker takes long to start, so few faults end one.
var mix = []share{
	{KillBroker, 3, anyBroker, 8 * time.Second},
	{FreezeBroker, 6, anyBroker, 15 * time.Second},
	{RestartBroker, 1, anyBroker, 0},
	{BlackHole, 15, anyBroker, 15 * time.Second},
	{SlowLink, 10, anyBroker, 10 * time.Second},
	{LoseReplies, 10, anyBroker, 8 * time.Second},
	{RefuseLink, 6, anyBroker, 10 * time.Second},
	{MoveLeader, 12, nil, 0},
	{GrowTopic, 2, nil, 0},
	{KillProducer, 12, anyProducer, 0},
	{FreezeProducer, 3, anyProducer, 8 * time.Second},
	{RestartProducer, 10, anyProducer, 0},
	{KillConsumer, 4, anyConsumer, 0},
	{FreezeConsumer, 3, anyConsumer, 12 * time.Second},
	{RestartConsumer, 3, anyConsumer, 0},
}

// Fault is one step of a plan.
type Fault struct {
	Kind   Kind
	At     time.Duration // from the start; it then waits its turn at its target
	Target int           // a broker or a client
	Lasts  time.Duration
	Draw   int // decides the rest: the delay, the partition, how many to add
}

func (f Fault) String() string {
	return fmt.Sprintf("%s (target %d, for %v, draw %d)", f.Kind, f.Target, f.Lasts, f.Draw)
}

// plan deals the faults from a deck, so that a run has the mix whatever its
// seed, and one of each kind before it has two of any.
func plan(seed uint64, faults int, gap time.Duration) []Fault {
	random := rand.New(rand.NewPCG(seed, 0))
	steps, dealt := make([]Fault, faults), map[Kind]int{}
	for i := range steps {
		next := slices.MinFunc(mix, func(a, b share) int { return cmp.Compare(dealt[a.kind]*b.weight, dealt[b.kind]*a.weight) })
		dealt[next.kind]++
		// No fault outlasts five gaps, so that a brisk run stays short.
		lasts := time.Duration(float64(min(next.longest, 5*gap)) * (0.2 + 0.8*random.Float64()))
		steps[i] = Fault{Kind: next.kind, Lasts: lasts.Round(time.Millisecond), Draw: random.IntN(1000)}
		if next.targets != nil {
			steps[i].Target = next.targets[random.IntN(len(next.targets))]
		}
		steps[i].At = time.Duration(random.Int64N(int64(faults) * int64(gap)))
	}
	slices.SortStableFunc(steps, func(a, b Fault) int { return cmp.Compare(a.At, b.At) })
	return steps
}
