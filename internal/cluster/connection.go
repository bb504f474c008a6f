// Package cluster talks to brokers: connections, metadata, plain fetches and
// producer ids.
package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
)

const dialTimeout = 10 * time.Second

// Connection has the fields of evenkeel.Connection, which converts to it.
type Connection struct {
	ClientID string
	TLS      *tls.Config
	SASL     []sasl.Mechanism
	Dial     func(ctx context.Context, network, address string) (net.Conn, error)
}

// Options returns what every franz-go client of ours starts from.
func (c Connection) Options(seeds ...string) []kgo.Opt {
	// A closing client closes its mechanisms, but these outlive any one client.
	type borrowed struct{ sasl.Mechanism }
	mechanisms := make([]sasl.Mechanism, len(c.SASL))
	for i, m := range c.SASL {
		mechanisms[i] = borrowed{m}
	}
	return []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.ClientID(cmp.Or(c.ClientID, "evenkeel")),
		kgo.Dialer(c.dial),
		kgo.SASL(mechanisms...),
		kgo.DisableClientMetrics(),
	}
}

// dial adds TLS itself because franz-go refuses a dialer and a TLS config together.
func (c Connection) dial(ctx context.Context, network, address string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	dial := c.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	conn, err := dial(ctx, network, address)
	if err != nil || c.TLS == nil {
		return conn, err
	}
	config := c.TLS.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(address) // it was just dialled, so it parses
	}
	secured := tls.Client(conn, config)
	if err := secured.HandshakeContext(ctx); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return secured, nil
}
