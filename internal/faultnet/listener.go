// Package faultnet puts network faults between a Kafka broker and its clients.
//
// Goroutines here block only on channels and timers, never while they hold a
// mutex, so that over an in-memory network everything works in testing/synctest.
package faultnet

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// relistenEvery paces the attempts to get a port back that was taken by number
// while the listener refused connections.
const relistenEvery = 50 * time.Millisecond

// faults is an immutable snapshot, so a healthy connection pays one atomic load.
type faults struct {
	blackHole   bool
	refuse      bool
	loseReplies bool
	delay       time.Duration
	serial      bool          // delays add up and do not overlap
	replaced    chan struct{} // closed when a newer snapshot exists
}

// Listener is a net.Listener whose connections suffer the faults set on it.
// Faults add up until Heal.
type Listener struct {
	listen   func(network, address string) (net.Listener, error)
	addr     net.Addr
	anchor   anchor
	accepted chan net.Conn
	closed   chan struct{}
	faults   atomic.Pointer[faults] // stored under mu

	mu    sync.Mutex
	inner net.Listener // nil while refusing and after Close
	conns map[*conn]struct{}
	down  bool // the server is not running, which Heal cannot mend
}

// Listen opens address with listen, which is net.Listen or a stand-in for it.
func Listen(listen func(network, address string) (net.Listener, error), address string) (*Listener, error) {
	inner, err := listen("tcp", address)
	if err != nil {
		return nil, err
	}
	anchor, err := dropAnchor(inner)
	if err != nil {
		anchor.raise()
		_ = inner.Close()
		return nil, err
	}
	l := &Listener{
		listen:   listen,
		anchor:   anchor,
		addr:     inner.Addr(),
		accepted: make(chan net.Conn),
		closed:   make(chan struct{}),
		inner:    inner,
		conns:    make(map[*conn]struct{}),
	}
	l.faults.Store(&faults{replaced: make(chan struct{})})
	go l.serve(inner)
	return l, nil
}

// Addr returns the address, which stays the same through every fault.
func (l *Listener) Addr() net.Addr { return l.addr }

// Accept waits for the next connection. It outlasts Refuse.
func (l *Listener) Accept() (net.Conn, error) {
	select {
	case c := <-l.accepted:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

// Close stops listening and drops every connection.
func (l *Listener) Close() error {
	l.mu.Lock()
	if !isClosed(l.closed) {
		close(l.closed)
	}
	l.mu.Unlock()
	l.Refuse()
	l.anchor.raise()
	return nil
}

// Bypass returns a connection to the server that no fault touches.
func (l *Listener) Bypass(ctx context.Context) (net.Conn, error) {
	server, client := net.Pipe()
	select {
	case l.accepted <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// BlackHole holds all bytes in both directions. Connections are still accepted.
func (l *Listener) BlackHole() { l.change(func(f *faults) { f.blackHole = true }) }

// Delay makes every reply arrive d after the server wrote it.
func (l *Listener) Delay(d time.Duration) { l.change(func(f *faults) { f.delay, f.serial = d, false }) }

// Slow is like Delay, but a reply's wait begins only when the one before it has
// left, as if the server took d longer over each of a connection's requests.
func (l *Listener) Slow(d time.Duration) { l.change(func(f *faults) { f.delay, f.serial = d, true }) }

// LoseReplies silences each connection from its next produce reply on. The
// server must write one whole reply at a time. An encrypted connection, whose
// requests cannot be told apart, falls silent at its next reply of any kind.
func (l *Listener) LoseReplies() { l.change(func(f *faults) { f.loseReplies = true }) }

// Refuse drops every connection and stops listening. Accepting and closing
// would not do: clients take that for a TLS or SASL mismatch.
func (l *Listener) Refuse() {
	l.change(func(f *faults) { f.refuse = true })
	l.drop(func(*conn) bool { return true })
}

// Heal ends all faults. Held bytes flow again, and connections that lost a
// reply are closed.
func (l *Listener) Heal() {
	l.change(func(f *faults) { *f = faults{} })
	l.drop(func(c *conn) bool { return c.silenced.Load() })
}

// SetDown refuses connections for as long as the server behind a proxy is not
// running, whatever faults are set or healed meanwhile.
func (l *Listener) SetDown(down bool) { l.change(func(*faults) { l.down = down }) }

// change runs edit under mu.
func (l *Listener) change(edit func(*faults)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.faults.Load()
	next := *old
	edit(&next)
	next.replaced = make(chan struct{})
	l.faults.Store(&next)
	close(old.replaced)

	switch open := !next.refuse && !l.down && !isClosed(l.closed); {
	case open && l.inner == nil:
		l.relisten()
	case !open && l.inner != nil:
		_ = l.inner.Close()
		l.inner = nil
	}
}

// relisten needs mu.
func (l *Listener) relisten() {
	inner, err := l.listen("tcp", l.addr.String())
	if err != nil {
		time.AfterFunc(relistenEvery, func() { l.change(func(*faults) {}) })
		return
	}
	l.inner = inner
	go l.serve(inner)
}

func (l *Listener) serve(inner net.Listener) {
	for {
		raw, err := inner.Accept()
		if err != nil {
			return
		}
		c := newConn(l, raw)
		if !l.track(inner, c) {
			c.abort()
			return
		}
		select {
		case l.accepted <- c:
		case <-c.aborted:
		}
	}
}

// track reports false if from was given up while it accepted c.
func (l *Listener) track(from net.Listener, c *conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.inner != from {
		return false
	}
	l.conns[c] = struct{}{}
	return true
}

func (l *Listener) forget(c *conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.conns, c)
}

func (l *Listener) drop(match func(*conn) bool) {
	var doomed []*conn
	l.mu.Lock()
	for c := range l.conns {
		if match(c) {
			doomed = append(doomed, c)
		}
	}
	l.mu.Unlock()
	for _, c := range doomed {
		c.abort()
	}
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
