package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// A question goes to one more broker after each such wait, so that a sick
	// one costs no more than this. Distant clusters get up to longestHedge.
	shortestHedge = 100 * time.Millisecond
	longestHedge  = 500 * time.Millisecond

	attemptTimeout = 8 * time.Second

	// idlePeer is how long we keep a client for an address that has left the cluster.
	idlePeer = time.Minute
)

var errNoAnswer = fmt.Errorf("no answer in %v", attemptTimeout)

// Control asks the cluster questions that any broker can answer. It has one
// client for each address, because a shared one queues behind a silent broker.
type Control struct {
	connection Connection
	seeds      []string
	ctx        context.Context
	cancel     context.CancelFunc
	attempts   sync.WaitGroup

	noConfigs atomic.Bool // the service lacks DescribeConfigs
	noSplices atomic.Bool // see splicingConn

	mu        sync.Mutex
	clusterID string
	brokers   []string         // addresses from the latest metadata
	racks     map[int32]string // by broker id
	peers     map[string]*peer
	turn      int // in brokers: the one to ask first
	latency   time.Duration
}

// peer is the client for one address.
type peer struct {
	client   *kgo.Client
	verified bool // it belongs to our cluster
	failed   bool
	usedAt   time.Time
}

// NewControl returns a Control that connects on first use.
func NewControl(connection Connection, seeds []string) *Control {
	ctx, cancel := context.WithCancel(context.Background())
	return &Control{connection: connection, seeds: seeds, ctx: ctx, cancel: cancel, peers: map[string]*peer{}}
}

// Expect pins the cluster before any broker has answered, so that a broker of
// another is refused from the start. Otherwise the first answer decides.
func (c *Control) Expect(clusterID string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clusterID = clusterID
}

// Close ends all questions. None may be asked while or after it runs.
func (c *Control) Close() {
	c.cancel()
	c.attempts.Wait()
	for _, p := range c.peers {
		if p.client != nil {
			p.client.Close()
		}
	}
}

// Latency is how long the latest answer took.
func (c *Control) Latency() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.latency
}

// Rotate makes the next question go to another broker first. One that is cut
// off from the controller answers promptly, but with old leaders.
func (c *Control) Rotate() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.turn++
}

// question makes a fresh request for each attempt, since franz-go writes to it,
// and says whether a response is an answer or another broker should be asked.
type question struct {
	request func() kmsg.Request
	check   func(kmsg.Response) error
}

type answer struct {
	address  string
	response kmsg.Response
	latency  time.Duration
	err      error
}

// ask returns the first answer, or every broker's error.
func (c *Control) ask(ctx context.Context, q question) (kmsg.Response, error) {
	addresses, hedge := c.candidates()
	answers := make(chan answer, len(addresses))
	next := time.NewTimer(hedge)
	defer next.Stop()
	var errs []error
	for asked := 0; len(errs) < len(addresses); {
		if asked < len(addresses) {
			address := addresses[asked]
			c.attempts.Go(func() { answers <- c.attempt(address, q) })
			asked++
			next.Reset(hedge)
		}
		select {
		case a := <-answers:
			if a.err == nil {
				c.prefer(a)
				return a.response, nil
			}
			errs = append(errs, fmt.Errorf("%s: %w", a.address, a.err))
		case <-next.C:
		case <-ctx.Done():
			return nil, errors.Join(append(errs, context.Cause(ctx))...)
		}
	}
	return nil, errors.Join(errs...)
}

// candidates lists the brokers in turn, then the seeds, with suspects last.
func (c *Control) candidates() (addresses []string, hedge time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	turn := c.turn % max(len(c.brokers), 1)
	addresses = slices.Concat(c.brokers[turn:], c.brokers[:turn])
	for _, seed := range c.seeds {
		if !slices.Contains(addresses, seed) {
			addresses = append(addresses, seed)
		}
	}
	suspicion := func(address string) int {
		if p := c.peers[address]; p != nil && p.failed {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(addresses, func(a, b string) int { return cmp.Compare(suspicion(a), suspicion(b)) })
	return addresses, min(max(2*c.latency, shortestHedge), longestHedge)
}

// prefer sends the next question to the broker that answered first.
func (c *Control) prefer(a answer) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.latency = a.latency
	if at := slices.Index(c.brokers, a.address); at >= 0 {
		c.turn = at
	}
}

// attempt outlives the question, so that a slow handshake is not begun again and again.
func (c *Control) attempt(address string, q question) answer {
	ctx, cancel := context.WithTimeoutCause(c.ctx, attemptTimeout, errNoAnswer)
	defer cancel()
	start := time.Now()
	response, err := c.request(ctx, address, q.request())
	if err == nil && q.check != nil {
		err = q.check(response)
	}
	return answer{address: address, response: response, latency: time.Since(start), err: err}
}

// request sends one request to one address, which must be of our cluster.
func (c *Control) request(ctx context.Context, address string, request kmsg.Request) (kmsg.Response, error) {
	p, client, verified, err := c.borrow(address)
	if err != nil {
		return nil, err
	}
	send := func(request kmsg.Request) (kmsg.Response, error) {
		response, err := client.SeedBrokers()[0].Request(ctx, request)
		if metadata, ok := response.(*kmsg.MetadataResponse); ok && err == nil {
			err = c.learn(metadata)
		}
		return response, err
	}
	var response kmsg.Response
	if !verified && request.Key() != kmsg.Metadata.Int16() {
		_, err = send(metadataRequest(nil))
	}
	if err == nil {
		response, err = send(request)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	c.giveBack(p, client, err)
	return response, err
}

func (c *Control) borrow(address string) (p *peer, client *kgo.Client, verified bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p = c.peers[address]; p == nil {
		p = new(peer)
		c.peers[address] = p
	}
	if p.usedAt = time.Now(); p.client == nil {
		if p.client, err = kgo.NewClient(c.connection.singleBroker(address)...); err != nil {
			return nil, nil, false, err
		}
	}
	return p, p.client, p.verified, nil
}

// giveBack drops a client that failed: a hung handshake blocks it for good.
func (c *Control) giveBack(p *peer, client *kgo.Client, err error) {
	c.mu.Lock()
	current := p.client == client
	if current {
		p.verified, p.failed = err == nil, err != nil
		if p.failed {
			p.client = nil
		}
	}
	c.mu.Unlock()
	if current && err != nil {
		client.Close()
	}
}
