package route

// Following lag sets each partition's share of new records so that all wait
// equally long. A partition's fair backlog is its part of the group's, in
// proportion to how fast it is consumed, and its share is moved by as much as
// would close the gap over horizon samples. At 1,000 records a partition a
// sample, one that is 3,000 over gets 3,000/(12*1,000), a quarter, less.
//
// The gap is measured against the whole topic's traffic, read from the offsets,
// so fifty producers make together the same correction that one would make
// alone. Sending everything to the shortest queue is simpler, but then they all
// flood it until the next figures arrive.
const (
	// horizon is long enough to stay steady on figures up to eight samples late.
	horizon = 12

	// trust is how much of a consumer's measured speed is taken as its due.
	// Below 1, since an idle consumer's speed is only what it was given.
	trust = 0.5

	// The part of a new sample in each running mean. Commits come in bursts.
	speedGain = 1.0 / 12
	lagGain   = 1.0 / 2

	minLagShare = 1.0 / 32
	maxLagShare = 2
)

type lagFollower struct {
	partitions []partitionLag // nil while there are no figures
	samples    float64
	arrivals   float64 // records a sample, from all producers
	pace       samplePace
}

// samplePace keeps runs so short that each partition has several between samples.
type samplePace struct {
	records  int64 // the router's, at the last sample
	runLimit int   // 0 for none
}

func (p *samplePace) sample(r *Router, first bool) {
	if !first {
		p.runLimit = int(max((r.records-p.records)/int64(r.partitions)/8, 1))
		r.spreader.runLimit = p.limitRun(r.spreader.runLimit)
	}
	p.records = r.records
}

func (p *samplePace) limitRun(records int) int {
	if p.runLimit == 0 {
		return records
	}
	return min(records, p.runLimit)
}

type partitionLag struct {
	committed, end int64   // at the last sample
	lag            float64 // running mean
	speed          float64 // records consumed a sample
}

// SetLag steers spreading by a consumer group's backlog. Call it at a steady
// pace, about once a second, with the lag and the committed offset of each
// partition. It acts from the second call on. Without an entry for each
// partition, as with SetLag(nil, nil), spreading goes by counts again.
//
// A negative entry means that the figure is unknown; that partition then keeps
// the share that it has.
func (r *Router) SetLag(lag, committed []int64) {
	if r.rehearsal != nil {
		r.rehearsal.SetLag(lag, committed)
	}
	loads := r.spreader.loads
	if len(lag) != len(loads) || len(committed) != len(loads) {
		r.lag = lagFollower{}
		for p := range loads {
			loads[p].share = 1
			loads[p].price()
		}
		return
	}
	f := &r.lag
	f.pace.sample(r, f.partitions == nil)
	f.observe(lag, committed)
	if f.steer(loads) {
		// Lag already tells what past records did; they must not count twice.
		r.spreader.fade(float64(4 * r.spreader.runLimit))
	}
}

func (f *lagFollower) observe(lag, committed []int64) {
	if f.partitions == nil {
		f.partitions = make([]partitionLag, len(lag))
		for p := range f.partitions {
			f.partitions[p].committed = unknown
		}
	} else {
		f.samples++
	}
	gain := max(1/max(f.samples, 1), speedGain)
	var arrived float64
	for p := range f.partitions {
		arrived += f.partitions[p].observe(lag[p], committed[p], gain)
	}
	f.arrivals += gain * (arrived - f.arrivals)
}

const unknown = -1

// observe returns the number of records that arrived since the last sample.
func (p *partitionLag) observe(lag, committed int64, gain float64) (arrived float64) {
	switch {
	case lag < 0 || committed < 0:
		p.committed = unknown
		return 0
	case p.committed == unknown:
		p.lag = float64(lag)
	default:
		// Offsets go backwards when a group is reset.
		arrived = float64(max(committed+lag-p.end, 0))
		p.speed += gain * (float64(max(committed-p.committed, 0)) - p.speed)
		p.lag += lagGain * (float64(lag) - p.lag)
	}
	p.committed, p.end = committed, committed+lag
	return arrived
}

// steer sets the shares, and reports whether there was traffic to go by.
func (f *lagFollower) steer(loads []load) bool {
	if f.arrivals <= 0 {
		return false
	}
	var n, lag, speed float64
	for _, p := range f.partitions {
		if p.committed != unknown {
			n++
			lag += p.lag
			speed += p.speed
		}
	}
	for i, p := range f.partitions {
		if p.committed == unknown {
			continue
		}
		pace := 1.0 // relative to the mean consumer
		if speed > 0 {
			pace = p.speed * n / speed
		}
		gap := pace*lag/n - p.lag
		share := 1 + trust*(pace-1) + gap/(horizon*max(f.arrivals/n, 1))
		loads[i].share = min(max(share, minLagShare), maxLagShare)
		loads[i].price()
	}
	return true
}
