package cluster

import (
	"context"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
)

const (
	// LastVersionByName is the last produce version that needs no topic ids.
	LastVersionByName = 12
	// firstVersionWithBatches is the first that carries record batches and sequences.
	firstVersionWithBatches = 3
	firstVersionWithZstd    = 7
)

// Pipe carries produce requests to one broker. Concurrent requests share a
// connection. It sets no deadline of its own: close it to end them.
type Pipe struct {
	client *kgo.Client
	broker *kgo.Broker
	zstd   bool
	next   atomic.Pointer[GappedFrame]

	noSplices *atomic.Bool // shared by all pipes of a Control
}

// NewPipe returns a pipe that connects on first use. Without replies, it is for acks=0.
func (c *Control) NewPipe(address string, replies, zstd bool) (*Pipe, error) {
	p := &Pipe{zstd: zstd, noSplices: &c.noSplices}
	options := append(c.connection.singleBroker(address), kgo.Dialer(func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := c.connection.dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &splicingConn{Conn: conn, pipe: p}, nil
	}))
	if !replies {
		versions := kversion.Stable()
		versions.SetMaxKeyVersion(kmsg.Produce.Int16(), LastVersionByName)
		options = append(options, kgo.RequiredAcks(kgo.NoAck()), kgo.DisableIdempotentWrite(), kgo.MaxVersions(versions))
	}
	client, err := kgo.NewClient(options...)
	if err != nil {
		return nil, err
	}
	p.client, p.broker = client, client.SeedBrokers()[0]
	return p, nil
}

// Produce sends a produce request once. Without replies it must be a plain
// *kmsg.ProduceRequest, the only type that franz-go does not wait on.
func (p *Pipe) Produce(request kmsg.Request) (*kmsg.ProduceResponse, error) {
	raw, err := p.broker.Request(context.Background(), request)
	if err != nil {
		return nil, err
	}
	response := raw.(*kmsg.ProduceResponse)
	if response.Version < firstVersionWithBatches {
		return nil, fmt.Errorf("the broker is older than Kafka 0.11: %w", kerr.UnsupportedVersion)
	}
	if p.zstd && response.Version < firstVersionWithZstd {
		return nil, fmt.Errorf("zstd needs Kafka 2.1: %w", kerr.UnsupportedVersion)
	}
	return response, nil
}

// Close ends the connection and every request on it.
func (p *Pipe) Close() { p.client.Close() }

// Verify checks that the broker at address belongs to our cluster, which
// franz-go does not do for a broker that it knows only as a seed.
func (c *Control) Verify(ctx context.Context, address string) error {
	_, err := c.request(ctx, address, metadataRequest(nil))
	return err
}

// singleBroker returns the options of a client that talks to one address only.
func (c Connection) singleBroker(address string) []kgo.Opt {
	return append(c.Options(address),
		// The longest allowed. Our callers keep the time, as only they know of quotas.
		kgo.RequestTimeoutOverhead(15*time.Minute),
		// Under the four minutes after which common load balancers drop idle connections silently.
		kgo.ConnIdleTimeout(3*time.Minute),
	)
}
