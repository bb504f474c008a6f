// Package sidecar is `evenkeel sidecar`.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"runtime"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/sidecar"
)

type command struct {
	metrics  flags.Metrics
	delivery deliveryFlags
	access   accessFlags
}

// Command returns the command.
func Command() *cobra.Command {
	var c command
	cmd := &cobra.Command{
		Use:   "sidecar",
		Short: "Give any Kafka producer spreading and the spool, by changing its address",
		Long: `Give any Kafka producer spreading and the spool, by changing its address.

The sidecar looks like a broker, and passes what it is sent to the cluster. It
answers once Kafka has the records or, with --spool, the disk has. A record
stays on the partition that its client chose, unless you name its topic.
Consumers, transactions and admin clients must use the real brokers.

Its address goes to stdout once it is ready. With --metrics, /ready says so too.
On SIGTERM it answers the requests that it has taken, and exits with status 0.`,
		Example: `  evenkeel sidecar -b kafka:9092 --spool /var/lib/evenkeel
  evenkeel sidecar -F client.properties --spool spool --spread orders=hot --spread http=released
  evenkeel sidecar -b kafka:9092 --spool spool --on-stall clicks=reroute --topics clicks,orders`,
		Args: cobra.NoArgs,
		RunE: c.run,
	}
	c.metrics.Register(cmd)
	c.delivery.register(cmd)
	c.access.register(cmd)
	return cmd
}

func (c *command) run(cmd *cobra.Command, _ []string) error {
	var config sidecar.Config
	if err := errors.Join(c.access.configure(cmd, &config), c.delivery.configure(cmd, &config)); err != nil {
		return err
	}
	// Each batch passes through several goroutines. On one thread that takes a
	// fifth less CPU time, and a single record a fifth less time.
	if os.Getenv("GOMAXPROCS") == "" {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	}
	stopMetrics, err := c.metrics.Serve(cmd)
	if err != nil {
		return err
	}
	defer stopMetrics()
	var started atomic.Bool
	c.metrics.Handle("GET /ready", readiness(func() bool { return started.Load() && cmd.Context().Err() == nil }))

	listener, err := c.access.listen(&config)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	closeReleases, err := c.delivery.followReleases(cmd, &config.Producer)
	defer closeReleases()
	var server *sidecar.Server
	if err == nil {
		server, err = open(cmd.Context(), config)
	}
	if err != nil {
		if cmd.Context().Err() != nil {
			return nil // it was stopped before it took anything
		}
		return err
	}
	c.metrics.WatchProducer(server.Producer())
	for _, collector := range server.Collectors() {
		c.metrics.Watch(collector)
	}

	started.Store(true)
	fmt.Fprintln(cmd.OutOrStdout(), config.Advertise)
	if err := tellSystemd("READY=1"); err != nil {
		config.Producer.Logger.Warn("cannot tell systemd that the sidecar is ready", "cause", err)
	}
	err = server.Serve(cmd.Context(), listener)
	for _, line := range flags.Rehearsals(server.Producer()) {
		fmt.Fprintln(cmd.ErrOrStderr(), line)
	}
	if left := c.delivery.cluster.SpoolAdvice(server.Producer().Stats(), config.Producer.SpoolDir); left != nil {
		term.PrintError(cmd.ErrOrStderr(), left) // the next start goes on with them, so this is no failure
	}
	return err
}

// open refuses to move keys on a compacted topic now, and not when its first
// client comes. A topic that is missing may yet be created.
func open(ctx context.Context, config sidecar.Config) (*sidecar.Server, error) {
	server, err := sidecar.Open(ctx, config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, checkPatience)
	defer cancel()
	for _, topic := range namedTopics(config.Producer) {
		if _, err := server.Producer().Partitions(ctx, topic); errors.Is(err, evenkeel.ErrCompacted) {
			server.Close()
			return nil, err
		} else if err != nil {
			config.Producer.Logger.Warn("a topic that is named cannot be used yet", "topic", topic, "cause", err)
		}
	}
	return server, nil
}

// readiness does not depend on the cluster: an outage is when a sidecar is needed most.
func readiness(ready func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !ready() {
			http.Error(w, "not ready", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ready")
	}
}

// tellSystemd does nothing unless the unit has Type=notify.
func tellSystemd(state string) error {
	address := os.Getenv("NOTIFY_SOCKET")
	if address == "" {
		return nil
	}
	socket, err := net.Dial("unixgram", address)
	if err != nil {
		return err
	}
	_, err = socket.Write([]byte(state))
	return errors.Join(err, socket.Close())
}
