package evenkeel

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/batch"
	"github.com/evenkeel/evenkeel/internal/producer/health"
)

// Producer sends records to Kafka. It is safe for use by many goroutines.
//
// Each record that Send accepts ends as exactly one of acknowledged, spooled,
// not written or unknown. Close it to learn that the last ones arrived.
type Producer struct {
	config     ProducerConfig
	compressor kgo.Compressor
	control    *cluster.Control
	disk       *spooler // nil without a spool

	ctx      context.Context // of the workers; ends when sending stops
	cancel   context.CancelFunc
	workers  sync.WaitGroup
	stopOnce sync.Once
	done     chan struct{} // closed when every record has its outcome

	wakeWatch, wakeRefresh, wakeReport signal
	couriers                           chan *request // the idle ones receive from it

	// mu guards all below, and every topic, lane and link. One lock keeps
	// budgets, health and moves between lanes consistent, and costs Send less
	// than two would. Compression, I/O, logging and callbacks run outside it.
	mu      sync.Mutex
	changed chan struct{} // closed when room, health or an outcome changes; nil if nobody waits
	recent  *topic        // the last one sent to
	clock   recordClock
	topics  map[string]*topic
	lanes   []*laneQueue
	brokers map[int32]*broker
	touched []*link // have been offered a batch since the last dispatch
	hurried int     // Send calls that wait for memory
	budget  health.Budget
	stuck   health.Group // of the stalled lanes, whose memory must not count against their brokers' others
	pool    batch.Pool
	random  *rand.Rand
	ids     idQueue
	reports reportQueue
	totals  Stats

	watching   bool
	resumedAt  time.Time // when this process last woke from a pause
	progressAt time.Time // of the latest acknowledgement

	generation int         // Flush waits for the batches of its own and earlier ones
	unsettled  map[int]int // batches by generation
	flushed    failureTally
	failures   failureTally

	refusal error // why Send accepts nothing more
	stopped bool  // nothing more goes to a broker
}

// NewProducer checks the config, reaches the cluster and opens the spool, if
// there is one. The context bounds only that.
func NewProducer(ctx context.Context, config ProducerConfig) (*Producer, error) {
	config = config.withDefaults()
	if err := config.validate(); err != nil {
		return nil, fmt.Errorf("invalid producer config: %w", err)
	}
	compressor, err := config.Compression.compressor()
	if err != nil {
		return nil, err
	}
	p := &Producer{
		config:      config,
		compressor:  compressor,
		control:     cluster.NewControl(cluster.Connection(config.Connection), config.Brokers),
		done:        make(chan struct{}),
		wakeWatch:   newSignal(),
		wakeRefresh: newSignal(),
		wakeReport:  newSignal(),
		couriers:    make(chan *request),
		topics:      map[string]*topic{},
		brokers:     map[int32]*broker{},
		budget:      health.Budget{Limit: config.MemoryBytes},
		pool:        batch.Pool{MaxIdle: config.MemoryBytes / 2},
		random:      rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
		unsettled:   map[int]int{},
	}
	metadata, err := p.control.Metadata(ctx)
	if err == nil && config.SpoolDir != "" {
		err = p.openSpool(metadata.ClusterID)
	}
	if err != nil {
		p.control.Close()
		return nil, err
	}
	p.ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	go p.report()
	p.workers.Go(p.watch)
	p.workers.Go(p.refresh)
	if config.FollowLag != "" {
		p.workers.Go(p.followLag)
	}
	if p.disk != nil {
		p.workers.Go(p.runSpool)
		p.mu.Lock()
		defer p.mu.Unlock()
		p.claimSpooledTopics()
	}
	return p, nil
}

// await releases the lock until something changes or ctx ends.
func (p *Producer) await(ctx context.Context) error {
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	changed := p.changed
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// announce wakes everyone in await.
func (p *Producer) announce() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

// signal wakes one worker, however often it is raised in the meantime.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}
