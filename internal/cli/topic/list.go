package topic

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
)

const listTimeout = 30 * time.Second

type listedTopic struct {
	Name       string `json:"topic"`
	Partitions int    `json:"partitions"`
	Replicas   int    `json:"replicas"`
}

func newTopicListCommand() *cobra.Command {
	var cluster flags.Cluster
	var asJSON bool
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "List the topics that you may describe, without Kafka's own",
		Example: "  evenkeel topic list -b kafka1:9092",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := cluster.Client(cmd)
			if err != nil {
				return err
			}
			defer client.Close()
			ctx, cancel := context.WithTimeout(cmd.Context(), listTimeout)
			defer cancel()
			details, err := kadm.NewClient(client).ListTopics(ctx)
			if err != nil {
				return fmt.Errorf("list the topics: %w", err)
			}
			topics, table := []listedTopic{}, term.NewTable("TOPIC", "PARTITIONS", "REPLICAS").AlignRight(1, 2)
			for _, detail := range details.Sorted() {
				t := listedTopic{detail.Topic, len(detail.Partitions), detail.Partitions.NumReplicas()}
				topics = append(topics, t)
				table.Row(term.Printable(t.Name), strconv.Itoa(t.Partitions), strconv.Itoa(t.Replicas))
			}
			if asJSON {
				return term.WriteJSON(cmd.OutOrStdout(), map[string][]listedTopic{"topics": topics})
			}
			_, err = fmt.Fprint(cmd.OutOrStdout(), table)
			return err
		},
	}
	cluster.Register(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
