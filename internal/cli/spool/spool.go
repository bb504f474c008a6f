// Package spool holds the commands that inspect a spool and send its records.
package spool

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/delivery"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
)

func Command() *cobra.Command {
	cmd := &cobra.Command{Use: "spool", Short: "Look at or send what a producer left on disk"}
	cmd.AddCommand(newInspectCommand(), newDrainCommand(), newResendCommand())
	return cmd
}

func newDrainCommand() *cobra.Command {
	var cluster flags.Cluster
	var metrics flags.Metrics
	cmd := &cobra.Command{
		Use:   "drain DIR",
		Short: "Send a spool's records, in order, and remove them",
		Long: `Send a spool's records, in order, to the partitions that they were meant for.

It refuses another cluster, and gives up after delivery.timeout.ms (2 minutes)
without progress. Records that Kafka refuses are set aside, and those of a topic
that was deleted stay where they are: resend is for both kinds.

The exit status is 0 only if the spool is then empty.`,
		Example: `  evenkeel spool drain /var/spool/orders -b localhost:9092`,
		Args:    cobra.ExactArgs(1),
		RunE:    func(cmd *cobra.Command, args []string) error { return drainSpool(cmd, &cluster, &metrics, args[0]) },
	}
	cluster.Register(cmd)
	metrics.Register(cmd)
	return cmd
}

func drainSpool(cmd *cobra.Command, cluster *flags.Cluster, metrics *flags.Metrics, dir string) error {
	config, err := cluster.ProducerConfig(cmd)
	if err != nil {
		return err
	}
	if err := checkSpoolDir(dir); err != nil {
		return err
	}
	config.OnStall, config.SpoolDir = evenkeel.StallSpool, dir
	d, err := delivery.New(cmd, cluster, metrics)
	if err != nil {
		return err
	}
	if err := d.Open(config); err != nil {
		d.Release()
		return err
	}
	d.ShowProgress(func() (done, total int64) { return 0, 0 })
	return d.Finish(nil)
}

// checkSpoolDir keeps a mistyped directory from passing for an empty spool.
func checkSpoolDir(dir string) error {
	entries, err := os.ReadDir(dir)
	if err == nil && len(entries) > 0 && !spool.Exists(dir) {
		return fmt.Errorf("%s is not a spool: name the directory that holds the file \"lock\"", dir)
	}
	return err
}
