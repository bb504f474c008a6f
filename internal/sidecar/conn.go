package sidecar

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/xdg-go/scram"
)

const (
	// mostQueued bounds the replies that a connection is owed. librdkafka sends a request for each partition.
	mostQueued = 64

	signInPatience = 10 * time.Second
	// A client that holds shared memory has socketPatience to move the next
	// socketStep bytes, or contendedPatience if others wait for that memory.
	socketStep        = 4 << 20
	socketPatience    = 30 * time.Second
	contendedPatience = time.Second

	// hangUpGrace is how long a client has to read our last replies.
	hangUpGrace = time.Second
)

// conn is one client's connection.
type conn struct {
	server *Server
	socket net.Conn // under any TLS
	stream net.Conn
	opened time.Time

	ctx     context.Context // ends when it is cut, or the server's patience ends
	cancel  context.CancelFunc
	replies chan *reply

	stopOnce         sync.Once
	signedIn         atomic.Bool
	severalTargets   atomic.Bool // it has written to more than one partition
	reading, writing stopwatch
	answeredAt       time.Time // of the writer's latest reply to a produce request

	// These are the reader's alone.
	in           *bufio.Reader
	clientID     string
	namedItself  bool // it told us its software's name
	conversation *scram.ServerConversation
	lastTarget   topicPartition
	refusals     map[topicPartition]*refusal
}

func newConn(working context.Context, s *Server, socket net.Conn) *conn {
	c := &conn{server: s, socket: socket, stream: socket, opened: time.Now(), replies: make(chan *reply, mostQueued)}
	c.ctx, c.cancel = context.WithCancel(working)
	if s.config.TLS != nil {
		c.stream = tls.Server(socket, s.config.TLS)
	}
	return c
}

func (c *conn) serve() {
	defer c.server.forget(c)
	defer c.cut()
	written := make(chan struct{})
	go func() {
		defer close(written)
		c.writeReplies()
	}()
	err := c.readRequests()
	if offence, ok := errors.AsType[*offence](err); ok {
		c.server.metrics.turnedAway(offence.kind)
		c.warn(offence.kind.message, "cause", offence.cause)
	} else if !c.server.stopping.Load() {
		c.cut() // the client has gone, so what it was owed must be kept for its retries
	}
	close(c.replies)
	<-written
	c.hangUp()
}

func (c *conn) readRequests() error {
	if secured, ok := c.stream.(*tls.Conn); ok {
		if err := secured.HandshakeContext(c.ctx); errors.Is(err, io.EOF) || c.server.stopping.Load() {
			return err
		} else if err != nil {
			return &offence{failedSignIn, err}
		}
	}
	c.signedIn.Store(c.server.accounts == nil)
	c.in = bufio.NewReaderSize(c.stream, ownBuffer)
	// After a cut, requests that are still in the buffer could land behind their own retries.
	for !c.server.stopping.Load() && c.ctx.Err() == nil {
		if err := c.readRequest(); err != nil {
			return err
		}
	}
	return nil
}

// readRequest reads and handles one request. It holds shared memory only for a
// request that has filled the connection's own buffer, and never while it waits
// for the client to read.
func (c *conn) readRequest() error {
	const sizeAndKey = 6
	start, err := c.in.Peek(sizeAndKey)
	if err != nil {
		return err
	}
	size, key := int(int32(binary.BigEndian.Uint32(start))), kmsg.Key(binary.BigEndian.Uint16(start[4:]))
	if limit := c.sizeLimit(key); size < 0 || size > limit {
		return &offence{badRequest, fmt.Errorf("it claims %d bytes, and the limit is %d; does the client use TLS where the sidecar does not?", size, limit)}
	}
	_, _ = c.in.Discard(4) // they were just seen
	frame, err := c.in.Peek(min(size, ownBuffer))
	if err != nil {
		return err
	}
	var r *reply
	if size <= ownBuffer {
		r, err = c.handle(frame)
		_, _ = c.in.Discard(size)
	} else {
		r, err = c.handleLarge(size)
	}
	if r != nil {
		c.replies <- r
	}
	return err
}

func (c *conn) sizeLimit(key kmsg.Key) int {
	switch {
	case !c.signedIn.Load():
		return 4 << 10
	case key == kmsg.Produce:
		return largestRequest
	case key == kmsg.Metadata:
		return 1 << 20
	default:
		return ownBuffer
	}
}

func (c *conn) handleLarge(size int) (*reply, error) {
	buffer, err := c.server.memory.borrow(c.ctx, size)
	if err != nil {
		return nil, err
	}
	defer c.server.memory.giveBack(buffer)
	if _, err := c.reading.move(*buffer, func(step []byte) (int, error) { return io.ReadFull(c.in, step) }); err != nil {
		return nil, err
	}
	return c.handle(*buffer)
}

// stopReading ends the reader's wait for a request.
func (c *conn) stopReading() {
	c.stopOnce.Do(func() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) })
}

// cut closes the connection at once.
func (c *conn) cut() {
	_ = c.socket.Close()
	c.cancel()
}

// hangUp lets the client read all replies, or it would repeat batches that we
// answered. kafka-python drops replies that it reads together with the end of
// the stream, and closing a socket that holds unread requests resets it.
func (c *conn) hangUp() {
	c.stopReading() // so that it cannot cut short the deadlines below
	discardUntil := func(deadline time.Time) {
		_ = c.socket.SetReadDeadline(deadline)
		_, _ = io.Copy(io.Discard, c.socket)
	}
	if !c.answeredAt.IsZero() {
		discardUntil(c.answeredAt.Add(hangUpGrace))
	}
	if half, ok := c.stream.(interface{ CloseWrite() error }); ok && half.CloseWrite() == nil {
		discardUntil(time.Now().Add(hangUpGrace))
	}
}

// cutIfStuck is called by the watcher.
func (c *conn) cutIfStuck(now time.Time) {
	m := c.server.memory
	switch {
	case c.ctx.Err() != nil:
		return
	case !c.signedIn.Load() && now.Sub(c.opened) > signInPatience:
	case c.reading.late(now, m.pooled.contended() || m.huge.contended()):
	case c.writing.late(now, m.replies.contended() || m.listings.contended()):
	default:
		return
	}
	c.cut()
	c.server.metrics.turnedAway(stuckClient)
	c.server.warn(stuckClient.message, "from", c.socket.RemoteAddr().String())
}

// warn is for the reader.
func (c *conn) warn(message string, args ...any) {
	c.server.warn(message, append(args, "client", c.clientID, "from", c.socket.RemoteAddr().String())...)
}

// stopwatch tells the watcher how long a socket has been waited for. Unlike a
// deadline, it lets our patience depend on who else is waiting.
type stopwatch struct{ since atomic.Pointer[time.Time] }

// move passes data through transfer, one socketStep at a time.
func (w *stopwatch) move(data []byte, transfer func([]byte) (int, error)) (moved int, err error) {
	defer w.since.Store(nil)
	for moved < len(data) && err == nil {
		w.since.Store(new(time.Now()))
		var n int
		n, err = transfer(data[moved:min(len(data), moved+socketStep)])
		moved += n
	}
	return moved, err
}

func (w *stopwatch) late(now time.Time, contended bool) bool {
	since := w.since.Load()
	return since != nil && (now.Sub(*since) > socketPatience || contended && now.Sub(*since) > contendedPatience)
}

// offence is a reason to hang up on a client, after the replies that it is owed.
type offence struct {
	kind  offenceKind
	cause error
}

func (o *offence) Error() string { return o.kind.message + ": " + o.cause.Error() }

// offenceKind is a metric's label and a line for the log.
type offenceKind struct{ label, message string }

var (
	badRequest         = offenceKind{"malformed", "refused a request that is malformed or too large"}
	notForUs           = offenceKind{"unsupported", "the sidecar only takes plain writes: give consumers, transactions and admin clients the real brokers"}
	failedSignIn       = offenceKind{"sign_in", "a client failed to sign in"}
	stuckClient        = offenceKind{"stuck", "cut off a client that stopped signing in, sending its request or reading its replies"}
	tooManyConnections = offenceKind{label: "connections"}
)
