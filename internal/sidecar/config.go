package sidecar

import (
	"cmp"
	"crypto/tls"
	"errors"
	"log/slog"
	"time"

	"github.com/evenkeel/evenkeel"
)

// Config configures a [Server]. The caller decides who may reach the listener.
type Config struct {
	// Producer configures the producer, which the server opens and closes.
	Producer evenkeel.ProducerConfig

	// Advertise is the host:port that clients are told to use. The default is the listener's address.
	Advertise string

	// Topics are the only ones that clients may see and write. Empty means all.
	Topics []string

	// TLS, if set, is required of every client.
	TLS *tls.Config

	// Users maps names to passwords. If there are any, clients must sign in with SCRAM.
	Users map[string]string
}

// ErrWeakAcks means that the producer's config would void the sidecar's promises.
var ErrWeakAcks = errors.New("the sidecar writes with acks=all, whatever its clients ask for, so that it can keep its promises")

// producerConfig gives the producer the defaults that suit a sidecar.
func (c Config) producerConfig() (evenkeel.ProducerConfig, error) {
	p := c.Producer
	if p.Acks != evenkeel.AcksAll {
		return p, ErrWeakAcks
	}
	// A request's batches linger only until all are submitted, so that they share
	// requests to the brokers. Those of acks=0, for which nobody waits, linger in full.
	p.Linger = 5 * time.Millisecond
	// A batch that expires here fails for good, so its client's own patience should end first.
	p.DeliveryTimeout = cmp.Or(p.DeliveryTimeout, time.Hour)
	// Clients learn of new partitions at once, and cannot use them until the producer has.
	p.MetadataInterval = cmp.Or(p.MetadataInterval, time.Second)
	p.SpoolBytes = cmp.Or(p.SpoolBytes, 4<<30)
	p.Logger = cmp.Or(p.Logger, slog.Default())
	return p, nil
}

// movesKeys reports whether a topic's records may be stored on other partitions than their client chose.
func movesKeys(c *evenkeel.ProducerConfig, topic string) bool {
	routing, ok := c.TopicRouting[topic]
	if !ok {
		routing = c.Routing
	}
	return routing.MovesKeys() || cmp.Or(c.TopicOnStall[topic], c.OnStall) == evenkeel.StallReroute
}
