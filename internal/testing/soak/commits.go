package soak

import (
	"context"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// tapCommits returns a dialer that reports each offset before the request to
// commit it leaves. Polling the group would miss most commits, and would see a
// premature one only after the work had had time to finish.
func tapCommits(report func(partition int32, offset int64)) func(ctx context.Context, network, address string) (net.Conn, error) {
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return commitTap{conn, report}, nil
	}
}

type commitTap struct {
	net.Conn
	report func(partition int32, offset int64)
}

// Write relies on franz-go writing one whole request at a time, and panics
// rather than miss a commit.
func (t commitTap) Write(frame []byte) (int, error) {
	header := kbin.Reader{Src: frame}
	if size := header.Int32(); int(size) != len(header.Src) {
		panic(fmt.Sprintf("a request of %d bytes came in a write of %d", size, len(frame)))
	}
	if header.Int16() != kmsg.OffsetCommit.Int16() {
		return t.Conn.Write(frame)
	}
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
	return t.Conn.Write(frame)
}
