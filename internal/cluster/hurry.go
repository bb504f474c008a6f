package cluster

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// FetchWaits returns options under which a broker may hold a fetch for long,
// but only for short while hurried reports true. franz-go fixes the wait when a
// client is made, so the connection changes it as the request is written.
func (c Connection) FetchWaits(long, short time.Duration, hurried func() bool) []kgo.Opt {
	return []kgo.Opt{kgo.FetchMaxWait(long), kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := c.dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return hurryingConn{conn, int32(long.Milliseconds()), int32(short.Milliseconds()), hurried}, nil
	})}
}

// hurryingConn relies on franz-go writing each request in one call. Anything
// that it does not recognise passes unchanged.
type hurryingConn struct {
	net.Conn
	long, short int32
	hurried     func() bool
}

func (c hurryingConn) Write(frame []byte) (int, error) {
	if at, wait, ok := fetchWaitIn(frame); ok && wait == c.long && c.hurried() {
		frame = bytes.Clone(frame)
		binary.BigEndian.PutUint32(frame[at:], uint32(c.short))
	}
	n, err := c.Conn.Write(frame)
	if secured, ok := c.Conn.(*tls.Conn); ok && err != nil {
		_ = secured.NetConn().Close() // as franz-go would, or closing waits to say goodbye
	}
	return n, err
}

// fetchWaitIn finds the field MaxWaitMillis, if frame is a whole fetch request.
func fetchWaitIn(frame []byte) (at int, wait int32, ok bool) {
	const lengthBytes, firstWithTags, lastWithReplicaID = 4, 12, 14
	r := kbin.Reader{Src: frame}
	if int(r.Int32()) != len(frame)-lengthBytes || r.Int16() != kmsg.Fetch.Int16() {
		return 0, 0, false
	}
	version := r.Int16()
	r.Int32()                      // the correlation id
	r.Span(max(int(r.Int16()), 0)) // the client id
	if version >= firstWithTags {
		kmsg.SkipTags(&r)
	}
	if version <= lastWithReplicaID {
		r.Int32()
	}
	at = len(frame) - len(r.Src)
	wait = r.Int32()
	return at, wait, r.Ok()
}
