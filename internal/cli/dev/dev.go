// Package dev is the command that runs an embedded cluster.
package dev

import (
	"errors"
	"fmt"
	"math"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/keeltest"
)

// The embedded cluster keeps everything in memory, so a slip of the finger
// must not ask for millions.
const (
	devMaxBrokers    = 100
	devMaxPartitions = 10_000
)

type devFlags struct {
	port       int
	brokers    int
	topics     []string
	partitions int32
}

func Command() *cobra.Command {
	var flags devFlags
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Serve an embedded cluster on loopback, to try the other commands",
		Long: `Serve an embedded cluster on loopback until interrupted.

The first broker's address goes to stdout once the cluster is ready. Records
live in memory and are gone when it stops. There is no replication and no
authentication.`,
		Example: `  evenkeel dev
  evenkeel dev --port 0 -t orders -t payments --partitions 6`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return flags.serve(cmd) },
	}
	cmd.Flags().IntVar(&flags.port, "port", 9092, "port of the first broker, or 0 for a free one; the others take free ports")
	cmd.Flags().IntVar(&flags.brokers, "brokers", 3, "number of brokers")
	cmd.Flags().StringArrayVarP(&flags.topics, "topic", "t", []string{"demo"}, "topic to create; may be repeated")
	cmd.Flags().Int32Var(&flags.partitions, "partitions", 12, "partitions of each topic")
	return cmd
}

func (f *devFlags) serve(cmd *cobra.Command) error {
	config, err := f.config()
	if err != nil {
		return err
	}
	cluster, err := keeltest.Start(config)
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("port %d is taken: choose another with --port, or any free one with --port 0", f.port)
	}
	if err != nil {
		return err
	}
	defer cluster.Close()

	addr := cluster.Addrs()[0]
	if _, err := fmt.Fprintln(cmd.OutOrStdout(), addr); err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), `The cluster is ready, and keeps its records in memory. Try, in another terminal:

  echo 'user-1:hello' | evenkeel produce -b %[1]s -t %[2]s -K :
  evenkeel consume -b %[1]s -t %[2]s -e

Press Ctrl-C to stop.
`, addr, f.topics[0])
	<-cmd.Context().Done()
	return nil
}

func (f *devFlags) config() (keeltest.Config, error) {
	config := keeltest.Config{Topics: make(map[string]int32)}
	switch {
	case f.port < 0 || f.port > math.MaxUint16:
		return config, term.Usagef("--port is %d, must be 0 to %d", f.port, math.MaxUint16)
	case f.brokers < 1 || f.brokers > devMaxBrokers:
		return config, term.Usagef("--brokers is %d, must be 1 to %d", f.brokers, devMaxBrokers)
	case f.partitions < 1 || f.partitions > devMaxPartitions:
		return config, term.Usagef("--partitions is %d, must be 1 to %d", f.partitions, devMaxPartitions)
	}
	for _, topic := range f.topics {
		if err := flags.CheckTopicName(topic); err != nil {
			return config, err
		}
		config.Topics[topic] = f.partitions
	}
	config.Ports = make([]int, f.brokers)
	config.Ports[0] = f.port
	return config, nil
}
