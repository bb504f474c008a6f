package producer

import (
	"context"
	"math/rand/v2"
	"sync"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
)

// Producer is the engine behind evenkeel.Producer. It is its parts, wired together.
type Producer struct {
	core
	intake   intake
	topics   catalog
	lanes    laneSet
	links    linkSet
	ids      idQueue
	watcher  watcher
	disk     spooler
	reporter reporter
	ledger   ledger
	memory   memory

	cancel   context.CancelFunc // ends core.ctx
	stopOnce sync.Once
}

// New reaches the cluster and opens the spool, if there is one. The context bounds only that.
func New(ctx context.Context, config Config) (*Producer, error) {
	p := assemble(config)
	clusterID, outage, err := p.topics.reach(ctx)
	if err == nil && config.spools() {
		err = p.disk.open(clusterID)
	}
	if err != nil {
		p.control.Close()
		return nil, err
	}
	p.ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	p.mu.Lock()
	defer p.mu.Unlock()
	go p.reporter.run()
	p.workers.Go(p.watcher.run)
	p.workers.Go(p.topics.refresh)
	if config.FollowLag != "" || config.Rack != "" {
		p.workers.Go(p.topics.followOffsets)
	}
	if config.spools() {
		p.workers.Go(p.disk.run)
		if outage != nil {
			p.topics.recallAllLocked(outage)
		}
		p.topics.knownChanged = true // the seeds may have
		p.disk.wake.raise()
		p.disk.claimTopicsLocked()
	}
	return p, nil
}

// assemble gives each part the others that it calls. It does no I/O.
func assemble(config Config) *Producer {
	p := &Producer{ledger: ledger{unsettled: map[int]int{}}, memory: newMemory(config.MemoryBytes)}
	p.core = core{
		config:    config,
		control:   cluster.NewControl(config.Connection, config.Brokers),
		stop:      p.shutDown,
		wakeWatch: newSignal(), wakeRefresh: newSignal(), wakeReport: newSignal(),
		random: rand.New(rand.NewPCG(rand.Uint64(), rand.Uint64())),
	}
	core, topics, lanes, links, disk, ledger, memory := &p.core, &p.topics, &p.lanes, &p.links, &p.disk, &p.ledger, &p.memory
	p.intake = intake{core: core, topics: topics, lanes: lanes, links: links, ledger: ledger, memory: memory, disk: disk, unpackers: newUnpackers()}
	p.topics = catalog{core: core, lanes: lanes, links: links, disk: disk, byName: map[string]*topic{}, known: map[string]spool.KnownTopic{}}
	p.lanes = laneSet{core: core, ledger: ledger, memory: memory, links: links, disk: disk, reporter: &p.reporter}
	p.links = linkSet{
		core: core, lanes: lanes, ids: &p.ids, memory: memory, watcher: &p.watcher,
		brokers: map[int32]*broker{}, compressor: config.Compressor, couriers: make(chan *request),
	}
	p.ids = idQueue{core: core, links: links}
	p.watcher = watcher{core: core, lanes: lanes, links: links, ids: &p.ids, ledger: ledger, memory: memory, disk: disk}
	p.disk = spooler{core: core, lanes: lanes, links: links, topics: topics, ledger: ledger, memory: memory}
	p.reporter = reporter{core: core, lanes: lanes, done: make(chan struct{})}
	return p
}
