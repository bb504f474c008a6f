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

	KillTwoBrokers   Kind = "two brokers killed"
	FreezeTwoBrokers Kind = "two brokers frozen"
	StartInOutage    Kind = "start during a full outage"
	KillSidecar      Kind = "sidecar killed"
	RestartSidecar   Kind = "sidecar stopped"
	DependencyDown   Kind = "dependency unavailable"
	DependencyFails  Kind = "dependency gives plain errors"
	Redrive          Kind = "dead letters redriven"
	KillRedrive      Kind = "redrive killed"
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
	anyProducer = []int{0, 0, 0, 1, 1, 2, 3, 4, lender, lender} // mostly those with a spool
	anySidecar  = []int{spoolingStock, spoolingStock, plainStock}
	anyConsumer = []int{recordConsumer, batchConsumer, pushConsumer}
)

// mix is in hundredths. A broker takes long to start, so few faults end one,
// and they come last for the sake of a run that is too short for every kind.
var mix = []share{
	{BlackHole, 9, anyBroker, 15 * time.Second},
	{SlowLink, 6, anyBroker, 10 * time.Second},
	{LoseReplies, 7, anyBroker, 8 * time.Second},
	{RefuseLink, 4, anyBroker, 10 * time.Second},
	{StartInOutage, 4, []int{0, lender, spoolingStock}, 5 * time.Second},
	{MoveLeader, 7, nil, 0},
	{GrowTopic, 2, nil, 0},
	{KillProducer, 10, anyProducer, 0},
	{FreezeProducer, 2, anyProducer, 8 * time.Second},
	{RestartProducer, 7, anyProducer, 0},
	{KillSidecar, 10, anySidecar, 0},
	{RestartSidecar, 4, anySidecar, 0},
	{KillConsumer, 4, anyConsumer, 0},
	{FreezeConsumer, 2, anyConsumer, 12 * time.Second},
	{RestartConsumer, 3, anyConsumer, 0},
	{DependencyDown, 3, nil, 8 * time.Second},
	{DependencyFails, 3, nil, 8 * time.Second},
	{Redrive, 2, nil, 0},
	{KillRedrive, 3, nil, 0},
	{FreezeBroker, 3, anyBroker, 15 * time.Second},
	{KillTwoBrokers, 1, anyBroker, 8 * time.Second},
	{FreezeTwoBrokers, 2, anyBroker, 15 * time.Second},
	{KillBroker, 1, anyBroker, 8 * time.Second},
	{RestartBroker, 1, anyBroker, 0},
}

// Fault is one step of a plan.
type Fault struct {
	Number int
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
	for i := range steps {
		steps[i].Number = i
	}
	return steps
}
