package cluster

import (
	"crypto/tls"
	"encoding/binary"
	"errors"
	"math"
	"net"
)

// franz-go encodes a whole request into one buffer, which for a large batch is
// a copy that costs as much as making the batch did. So a request may leave
// gaps in that buffer, and the connection fills them as it writes.

// Splice is bytes that belong in a request before the offset At.
type Splice struct {
	At    int
	Bytes []byte
}

// gappedFrame is a request that franz-go has encoded and is about to write.
type gappedFrame struct {
	frame   []byte
	splices []Splice
	written func()
}

var errSpliceUnused = errors.New("the request was not written from the buffer that it was encoded in")

// SmallestSplice is the size from which bytes are better spliced than copied.
// Plain TCP takes all pieces in one system call, and any other connection needs one for each.
func (p *Pipe) SmallestSplice() int {
	switch {
	case p.noSplices.Load():
		return math.MaxInt
	case p.plainTCP:
		return 8 << 10
	default:
		return 64 << 10
	}
}

// Splice completes the request whose AppendTo is about to return frame. The
// splices are in order. Their bytes must stay as they are until written is
// called, which may never be if the pipe closes.
func (p *Pipe) Splice(frame []byte, splices []Splice, written func()) {
	p.next.Store(&gappedFrame{frame: frame, splices: splices, written: written})
}

// splicingConn is a connection of a Pipe. franz-go encodes and writes a
// broker's requests one at a time, each in a single call. Should a release
// of it ever write anything else, such as a copy, the request would go with its
// gaps unfilled. So that write fails, and from then on requests are made whole.
type splicingConn struct {
	net.Conn
	pipe *Pipe
}

func (c splicingConn) Write(frame []byte) (n int, err error) {
	switch g := c.pipe.next.Swap(nil); {
	case g == nil:
		n, err = c.Conn.Write(frame)
	case len(frame) == len(g.frame) && &frame[0] == &g.frame[0]:
		n, err = g.writeTo(c.Conn)
	default:
		c.pipe.noSplices.Store(true)
		g.written()
		err = errSpliceUnused
	}
	// As franz-go would if it could see the type: closing TLS waits to say goodbye.
	if secured, ok := c.Conn.(*tls.Conn); ok && err != nil {
		_ = secured.NetConn().Close()
	}
	return n, err
}

// writeTo counts no byte only if it wrote none, since franz-go then tries again.
func (g *gappedFrame) writeTo(conn net.Conn) (int, error) {
	defer g.written()
	const lengthField = 4
	pieces := make(net.Buffers, 0, 2*len(g.splices)+1)
	from, length := 0, len(g.frame)-lengthField
	for _, s := range g.splices {
		pieces = append(pieces, g.frame[from:s.At], s.Bytes)
		from, length = s.At, length+len(s.Bytes)
	}
	if from < len(g.frame) {
		pieces = append(pieces, g.frame[from:])
	}
	binary.BigEndian.PutUint32(g.frame, uint32(length))
	n, err := pieces.WriteTo(conn)
	return min(int(n), len(g.frame)), err
}
