package kafkatest

import (
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/evenkeel/evenkeel/internal/faultnet"
)

// Kill ends a broker with SIGKILL and waits until it is gone. The controller
// notices only when its lease, broker.session.timeout.ms, runs out.
//
// Every fault panics on an unknown broker id.
func (c *Cluster) Kill(id int32) error {
	n := c.broker(id)
	if !n.running() {
		return fmt.Errorf("kill broker %d: it is not running", id)
	}
	n.kill()
	return nil
}

// Stop shuts a broker down gracefully, so that it first hands over its
// partitions, and waits until it is gone.
func (c *Cluster) Stop(id int32) error {
	n := c.broker(id)
	p := n.process.Load()
	if err := errors.Join(c.Thaw(id), p.Signal(syscall.SIGTERM)); err != nil {
		return fmt.Errorf("stop broker %d: %w", id, err)
	}
	select {
	case <-p.exited:
		n.setDown(true)
		return nil
	case <-time.After(patience):
		return fmt.Errorf("stop broker %d: still running after %v", id, patience)
	}
}

// Freeze suspends a broker with SIGSTOP. Its sockets stay open.
func (c *Cluster) Freeze(id int32) error {
	n := c.broker(id)
	n.frozen.Store(true)
	return n.process.Load().freeze()
}

// Thaw resumes a frozen broker.
func (c *Cluster) Thaw(id int32) error {
	n := c.broker(id)
	n.frozen.Store(false)
	return n.process.Load().thaw()
}

// Restart starts brokers again on their data, after stopping gracefully any
// that still run, and waits until they serve. Brokers that need each other
// for the controllers' majority must be named in one call. They may still be
// catching up on return: see WaitInSync.
func (c *Cluster) Restart(ids ...int32) error {
	nodes := make([]*node, len(ids))
	for i, id := range ids {
		if nodes[i] = c.broker(id); nodes[i].running() {
			if err := c.Stop(id); err != nil {
				return err
			}
		}
	}
	return c.launch(nodes)
}

// BlackHole makes a broker's proxy accept connections and hold all bytes
// until Heal. Proxy faults add up, and panic without Config.Proxied.
func (c *Cluster) BlackHole(id int32) { c.proxy(id).BlackHole() }

// Refuse makes a broker's proxy drop its connections and refuse new ones.
func (c *Cluster) Refuse(id int32) { c.proxy(id).Refuse() }

// Delay makes a broker's replies arrive d late, without limiting their rate.
func (c *Cluster) Delay(id int32, d time.Duration) { c.proxy(id).Delay(d) }

// Slow makes a broker seem to take d longer over each request, so that
// pipelined requests queue.
func (c *Cluster) Slow(id int32, d time.Duration) { c.proxy(id).Slow(d) }

// Heal ends the faults of a broker's proxy.
func (c *Cluster) Heal(id int32) { c.proxy(id).Heal() }

func (c *Cluster) broker(id int32) *node {
	if id < 0 || int(id) >= len(c.brokers) {
		panic(fmt.Sprintf("kafkatest: no broker %d: ids are 0 to %d", id, len(c.brokers)-1))
	}
	return c.brokers[id]
}

func (c *Cluster) proxy(id int32) *faultnet.Listener {
	proxy := c.broker(id).proxy
	if proxy == nil {
		panic("kafkatest: network faults need Config.Proxied")
	}
	return proxy
}
