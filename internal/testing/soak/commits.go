package soak

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel"
)

// tapCommits returns a connection that reports each offset before the request to
// commit it leaves. Polling the group would miss most commits, and would see a
// premature one only after the work had had time to finish.
func tapCommits(connection evenkeel.Connection, report func(partition int32, offset int64)) evenkeel.Connection {
	dial := new(net.Dialer).DialContext
	if connection.TLS != nil { // The tap has to lie above it.
		dial, connection.TLS = (&tls.Dialer{Config: connection.TLS}).DialContext, nil
	}
	connection.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &commitTap{Conn: conn, report: report}, nil
	}
	return connection
}

type commitTap struct {
	net.Conn
	report func(partition int32, offset int64)
	rest   int // bytes of the present request that are still to come
}

// Write relies on a commit coming in one write, and panics rather than miss one.
func (t *commitTap) Write(data []byte) (int, error) {
	for unread := data; len(unread) > 0; {
		if t.rest == 0 {
			header := kbin.Reader{Src: unread}
			t.rest = 4 + int(header.Int32())
			if key := header.Int16(); !header.Ok() {
				panic("a write ended within a request's header")
			} else if key == kmsg.OffsetCommit.Int16() {
				t.read(header)
			}
		}
		n := min(t.rest, len(unread))
		t.rest, unread = t.rest-n, unread[n:]
	}
	return t.Conn.Write(data)
}

func (t *commitTap) read(header kbin.Reader) {
	request := kmsg.OffsetCommitRequest{Version: header.Int16()}
	header.Int32()          // the correlation id
	header.NullableString() // the client id
	if request.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	if err := request.ReadFrom(header.Src); err != nil {
		panic(fmt.Sprintf("reading a commit: %v", err))
	}
	for _, committed := range request.Topics {
		for _, p := range committed.Partitions {
			t.report(p.Partition, p.Offset)
		}
	}
}
