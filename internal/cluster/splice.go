package cluster

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"math"
	"net"
	"os"
	"sync"
	"time"
)

// franz-go encodes a whole request into one buffer, which for a large batch is
// a copy that costs as much as making the batch did. So a request may leave
// gaps in that buffer, and the connection fills them as it writes.

const (
	smallestSplice = 8 << 10
	// relayBytes is how much at a time goes to a connection that is not plain TCP.
	// That much stays in the cache between our copy and the connection's own.
	relayBytes = 128 << 10
)

// Splice is bytes that belong in a request before the offset At.
type Splice struct {
	At    int
	Bytes []byte
}

// GappedFrame is a request that franz-go has encoded and is about to write.
type GappedFrame struct {
	frame []byte

	mu       sync.Mutex
	splices  []Splice     // until the write begins
	pieces   net.Buffers  // from then on: what is still to be written
	reader   *net.TCPConn // while it reads the pieces, which it does without the lock
	recalled chan struct{}
}

var errSpliceUnused = errors.New("the request was not written from the buffer that it was encoded in")

// SmallestSplice is the size from which bytes are better spliced than copied.
func (p *Pipe) SmallestSplice() int {
	if p.noSplices.Load() {
		return math.MaxInt
	}
	return smallestSplice
}

// Splice completes the request whose AppendTo is about to return frame. The splices
// are in order. Their bytes must stay as they are until the response or Recall.
func (p *Pipe) Splice(frame []byte, splices []Splice) *GappedFrame {
	g := &GappedFrame{frame: frame, splices: splices}
	p.next.Store(g)
	return g
}

// Recall gives the spliced bytes back to their owner, even if the write is blocked.
// The request still goes out whole, from a copy that no budget counts. Calls must not overlap.
func (g *GappedFrame) Recall() {
	g.mu.Lock()
	for i := range g.splices {
		g.splices[i].Bytes = bytes.Clone(g.splices[i].Bytes)
	}
	if g.reader == nil {
		g.copyRest()
		g.mu.Unlock()
		return
	}
	recalled := make(chan struct{})
	g.recalled = recalled
	_ = g.reader.SetWriteDeadline(time.Unix(1, 0)) // It fails only on a closed connection, whose write ends too.
	g.mu.Unlock()
	<-recalled
}

func (g *GappedFrame) copyRest() {
	if len(g.pieces) > 0 {
		g.pieces = net.Buffers{bytes.Join(g.pieces, nil)}
	}
}

// splicingConn is a connection of a Pipe. franz-go encodes and writes a
// broker's requests one at a time, each in a single call. Should a release
// of it ever write anything else, such as a copy, the request would go with its
// gaps unfilled. So that write fails, and from then on requests are made whole.
type splicingConn struct {
	net.Conn
	pipe  *Pipe
	relay []byte
}

func (c *splicingConn) Write(frame []byte) (n int, err error) {
	switch g := c.pipe.next.Swap(nil); {
	case g == nil:
		n, err = c.Conn.Write(frame)
	case len(frame) == len(g.frame) && &frame[0] == &g.frame[0]:
		n, err = c.writeGapped(g)
	default:
		c.pipe.noSplices.Store(true)
		err = errSpliceUnused
	}
	// As franz-go would if it could see the type: closing TLS waits to say goodbye.
	if secured, ok := c.Conn.(*tls.Conn); ok && err != nil {
		_ = secured.NetConn().Close()
	}
	return n, err
}

// writeGapped counts no byte only if it wrote none, since franz-go then tries again.
func (c *splicingConn) writeGapped(g *GappedFrame) (total int, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.fillGaps(); len(g.pieces) > 0 && err == nil; {
		var n int
		if tcp, plain := c.Conn.(*net.TCPConn); plain {
			n, err = g.writeInPlace(tcp)
		} else {
			n, err = c.writeCopy(g)
		}
		total += n
	}
	g.pieces = nil
	return min(total, len(g.frame)), err
}

func (g *GappedFrame) fillGaps() {
	const lengthField = 4
	g.pieces = make(net.Buffers, 0, 2*len(g.splices)+1)
	from, length := 0, len(g.frame)-lengthField
	for _, s := range g.splices {
		g.pieces = append(g.pieces, g.frame[from:s.At], s.Bytes)
		from, length = s.At, length+len(s.Bytes)
	}
	g.pieces, g.splices = append(g.pieces, g.frame[from:]), nil
	binary.BigEndian.PutUint32(g.frame, uint32(length))
}

// writeInPlace hands the kernel all pieces at once. It releases the lock meanwhile.
func (g *GappedFrame) writeInPlace(conn *net.TCPConn) (int, error) {
	g.reader = conn
	g.mu.Unlock()
	n, err := g.pieces.WriteTo(conn)
	g.mu.Lock()
	if g.reader = nil; g.recalled != nil {
		g.copyRest()
		close(g.recalled)
		if g.recalled = nil; errors.Is(err, os.ErrDeadlineExceeded) {
			err = nil
		}
		_ = conn.SetWriteDeadline(time.Time{}) // A closed connection fails the next write.
	}
	return int(n), err
}

// writeCopy is for TLS and its like, whose writes cannot be interrupted and
// resumed. It releases the lock while it writes.
func (c *splicingConn) writeCopy(g *GappedFrame) (int, error) {
	if c.relay == nil {
		c.relay = make([]byte, relayBytes)
	}
	n, _ := g.pieces.Read(c.relay) // Its only error is the end.
	g.mu.Unlock()
	defer g.mu.Lock()
	return c.Conn.Write(c.relay[:n])
}
