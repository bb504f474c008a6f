package push

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"sync"
	"time"
)

const (
	connectTimeout = 5 * time.Second

	// idleTimeout is below that of common firewalls, which drop a connection in silence.
	idleTimeout = time.Minute

	// maxReplyBytes is how much of a reply's body is read. A longer one costs its connection.
	maxReplyBytes = 1 << 20

	// socketBytes fits into any socket's buffer, so writing it does not wait for the service.
	socketBytes = 8 << 10
)

// client speaks HTTP/1.1 to one address, over as many connections as there are
// calls at once. Each call writes and reads on its own goroutine, which takes half
// the CPU time of http.Transport with its two goroutines for each connection.
type client struct {
	address string
	dial    func(ctx context.Context, network, address string) (net.Conn, error)
	timeout time.Duration

	mu   sync.Mutex
	idle []*connection // The last was used last.
}

type connection struct {
	net.Conn
	limited io.LimitedReader // It bounds a reply's headers too.
	reader  *bufio.Reader
	used    time.Time
}

// reply is a response whose body has been read.
type reply struct {
	status  int
	header  http.Header
	body    []byte
	bodyErr error // why the body is not whole
}

func newClient(address *url.URL, config *tls.Config, timeout time.Duration) *client {
	dialer, port := &net.Dialer{Timeout: connectTimeout}, "80"
	c := &client{dial: dialer.DialContext, timeout: timeout}
	if address.Scheme == "https" {
		c.dial, port = (&tls.Dialer{NetDialer: dialer, Config: config}).DialContext, "443"
	}
	c.address = net.JoinHostPort(address.Hostname(), cmp.Or(address.Port(), port))
	return c
}

// connectError means that no request was sent.
type connectError struct{ error }

func (e connectError) Unwrap() error { return e.error }

// do sends a whole request. A service may close an idle connection at any time,
// so a request that finds its connection closed goes once more on a new one.
func (c *client) do(ctx context.Context, request []byte) (reply, error) {
	if conn := c.takeIdle(); conn != nil {
		r, err := c.exchange(ctx, conn, request)
		if !errors.Is(err, errHungUp) && r.status != http.StatusRequestTimeout {
			return r, err
		}
	}
	dialed, err := c.dial(ctx, "tcp", c.address)
	if err != nil {
		return reply{}, connectError{err}
	}
	conn := &connection{Conn: dialed, limited: io.LimitedReader{R: dialed}}
	conn.reader = bufio.NewReader(&conn.limited)
	return c.exchange(ctx, conn, request)
}

var errHungUp = errors.New("it closed the connection")

// exchange keeps the connection only if it is known to be clean.
func (c *client) exchange(ctx context.Context, conn *connection, request []byte) (r reply, err error) {
	conn.used = time.Now()
	_ = conn.SetDeadline(conn.used.Add(c.timeout)) // If this fails, so does the write.
	spare := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Unix(1, 0)) })

	// A failed write shows when we read. A service may answer 413 and read no
	// more, so a long request is written while we listen.
	var written chan error
	if len(request) <= socketBytes {
		_, _ = conn.Write(request)
	} else {
		written = make(chan error, 1)
		go func() {
			_, err := conn.Write(request)
			written <- err
		}()
	}
	r, clean, err := conn.readReply()
	if written != nil {
		_ = conn.SetWriteDeadline(time.Unix(1, 0))
		clean = <-written == nil && clean
	}
	if spare() && clean {
		c.putIdle(conn)
		return r, nil
	}
	_ = conn.Close()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = cmp.Or(ctx.Err(), fmt.Errorf("it took more than %v", c.timeout))
	}
	return r, err
}

// readReply reports whether another request may follow.
func (conn *connection) readReply() (r reply, clean bool, err error) {
	conn.limited.N = 4 * maxReplyBytes
	if _, err := conn.reader.Peek(1); errors.Is(err, os.ErrDeadlineExceeded) {
		return r, false, err
	} else if err != nil {
		return r, false, fmt.Errorf("%w: %w", errHungUp, err)
	}
	response, err := http.ReadResponse(conn.reader, nil) //nolint:bodyclose // Closing would read a long body to its end.
	for err == nil && response.StatusCode/100 == 1 {     // Such replies only precede the real one.
		response, err = http.ReadResponse(conn.reader, nil) //nolint:bodyclose // As above.
	}
	if err != nil {
		return r, false, err
	}
	r = reply{status: response.StatusCode, header: response.Header}
	if response.ContentLength < 0 && response.TransferEncoding == nil && !asksForRelease(r.header) {
		// Such a body ends with the connection, which a service that merely forgot the length keeps open.
		r.body, _ = conn.reader.Peek(conn.reader.Buffered())
		return r, false, nil
	}
	if response.ContentLength != 0 {
		if r.body, r.bodyErr = io.ReadAll(io.LimitReader(response.Body, maxReplyBytes+1)); len(r.body) > maxReplyBytes {
			r.bodyErr = errors.New("the reply is over 1 MiB")
		}
	}
	return r, r.bodyErr == nil && !response.Close && conn.reader.Buffered() == 0, nil
}

func (c *client) takeIdle() *connection {
	c.mu.Lock()
	var conn *connection
	if last := len(c.idle) - 1; last >= 0 {
		conn, c.idle = c.idle[last], c.idle[:last]
	}
	c.mu.Unlock()
	if conn != nil && time.Since(conn.used) > idleTimeout {
		_ = conn.Close()
		return nil
	}
	return conn
}

func (c *client) putIdle(conn *connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, conn)
}

func (c *client) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.idle {
		_ = conn.Close()
	}
	c.idle = nil
}
