package flags

import (
	"context"
	"fmt"
	"regexp"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cli/term"
)

func CountBrokers(ctx context.Context, client *kgo.Client) (int, error) {
	metadata, err := kadm.NewClient(client).BrokerMetadata(ctx)
	if err != nil {
		return 0, fmt.Errorf("list the brokers: %w", err)
	}
	return len(metadata.Brokers), nil
}

// CheckReplicasFit never settles for fewer copies on the user's behalf.
func CheckReplicasFit(cmd *cobra.Command, replicas int16, brokers int) error {
	up := term.Count(brokers, "broker")
	switch {
	case int(replicas) <= brokers:
		return nil
	case cmd.Flags().Changed("replicas"):
		return fmt.Errorf("--replicas is %d, but the cluster has only %s up", replicas, up)
	}
	return term.Usagef("a safe topic has %d replicas, but the cluster has only %s up: add brokers, or accept fewer copies with --replicas %d", replicas, up, brokers)
}

// legalTopicName is Kafka's rule, which the embedded cluster does not enforce.
// It also makes a name safe to print inside a command.
var legalTopicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func CheckTopicName(name string) error {
	if !legalTopicName.MatchString(name) || name == "." || name == ".." {
		return term.Usagef("%q is not a topic name: use 1 to 249 letters, digits, dots, hyphens and underscores", name)
	}
	return nil
}
