package demo

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/sidecar"
	"github.com/evenkeel/evenkeel/route"
)

// relay is a running sidecar.
type relay struct {
	*sidecar.Server
	address []kgo.Opt // all that changes in a stock client
	stop    func() error
}

// startRelay listens on an in-memory network, as the cluster does.
func startRelay(ctx context.Context, config evenkeel.ProducerConfig) (relay, error) {
	const address = "localhost:9093"
	network := new(kfake.VirtualNetwork)
	listener, err := network.Listen("tcp", address)
	if err != nil {
		return relay{}, err
	}
	server, err := sidecar.Open(ctx, sidecar.Config{Producer: config, Advertise: address})
	if err != nil {
		return relay{}, errors.Join(err, listener.Close())
	}
	ctx, cancel := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, listener) }()
	return relay{server, []kgo.Opt{kgo.SeedBrokers(address), kgo.Dialer(network.DialContext)}, func() error {
		cancel()
		return <-served
	}}, nil
}

func (s stage) sendThroughSidecar(ctx context.Context, traffic *Traffic) error {
	config := s.producerConfig()
	config.Routing = route.Config{Spread: route.SpreadHot}
	r, err := startRelay(ctx, config)
	if err != nil {
		return err
	}
	err = s.sendStock(ctx, traffic, r.address...)
	return errors.Join(err, r.stop())
}

// sidecarClient counts what Kafka has stored, and not what the sidecar has answered from its spool.
func (s stage) sidecarClient(ctx context.Context, spool string) (client, error) {
	config := s.producerConfig()
	config.SpoolDir = spool
	r, err := startRelay(ctx, config)
	if err != nil {
		return client{}, err
	}
	stock, err := s.stockClient(ctx, r.address...)
	if err != nil {
		return client{}, errors.Join(err, r.stop())
	}
	return client{
		send:   stock.send,
		stored: func() int64 { return r.Producer().Stats().Acknowledged },
		close:  func() error { return errors.Join(stock.close(), r.Producer().Close(ctx), r.stop()) },
	}, nil
}
