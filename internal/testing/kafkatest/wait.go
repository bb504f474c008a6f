package kafkatest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	// patience bounds every wait. It outlasts Kafka's failure timers on a busy machine.
	patience  = 2 * time.Minute
	pollEvery = 50 * time.Millisecond
)

var errNoneAwake = errors.New("no broker is awake")

// launch starts nodes and waits until every awake broker lists them.
func (c *Cluster) launch(nodes []*node) error {
	for _, n := range nodes {
		if err := n.launch(c.kafka.java, c.jvmFlags); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	for _, n := range nodes {
		go func() {
			select {
			case <-n.process.Load().exited:
				cancel(n.exitError())
			case <-ctx.Done():
			}
		}()
	}
	err := c.waitForAll(ctx, nil, func(view *kmsg.MetadataResponse) error {
		for _, n := range nodes {
			listed := slices.ContainsFunc(view.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == n.id })
			if !listed && n.id != controllerID {
				return fmt.Errorf("broker %d has not joined", n.id)
			}
		}
		return nil
	})
	for _, n := range nodes {
		n.setDown(!n.running())
	}
	return err
}

// waitForAll polls until the view of every awake broker passes check.
func (c *Cluster) waitForAll(ctx context.Context, topics []string, check func(*kmsg.MetadataResponse) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := c.checkAll(ctx, topics, check)
		if err == nil {
			return nil
		}
		if !sleep.Within(ctx, pollEvery) {
			return errors.Join(err, context.Cause(ctx))
		}
	}
}

func (c *Cluster) checkAll(ctx context.Context, topics []string, check func(*kmsg.MetadataResponse) error) error {
	err := errNoneAwake
	for _, n := range c.brokers {
		if !n.awake() {
			continue
		}
		var view *kmsg.MetadataResponse
		if view, err = n.metadata(ctx, topics); err == nil {
			err = check(view)
		}
		if err != nil {
			return fmt.Errorf("asking broker %d: %w", n.id, err)
		}
	}
	return err
}

func (n *node) metadata(ctx context.Context, topics []string) (*kmsg.MetadataResponse, error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = make([]kmsg.MetadataRequestTopic, len(topics)) // nil would ask for all
	for i := range topics {
		req.Topics[i].Topic = &topics[i]
	}
	return req.RequestWith(ctx, n.admin.SeedBrokers()[0])
}
