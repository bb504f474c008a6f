package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/audit"
	"github.com/evenkeel/evenkeel/internal/plan"
)

func newTopicCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "topic",
		Short:   "Create topics with safe settings",
		Example: "  evenkeel topic create -b kafka1:9092 orders --partitions 24",
	}
	cmd.AddCommand(newTopicCreateCommand())
	return cmd
}

type topicCreateFlags struct {
	cluster                   clusterFlags
	topic                     plan.Topic
	minISR                    int16
	settings                  []string
	dryRun, ifNotExists, json bool
}

func newTopicCreateCommand() *cobra.Command {
	var f topicCreateFlags
	cmd := &cobra.Command{
		Use:   "create [TOPIC]",
		Short: "Create a topic that survives the loss of a broker",
		Long: `Create a topic with 3 replicas, a minimum ISR of 2 and no unclean election.
With fewer than 3 brokers, choose the replicas yourself with --replicas.
A weaker choice is carried out, with a warning that says what it risks.`,
		Example: `  evenkeel topic create -b kafka1:9092 orders --partitions 24
  evenkeel topic create -b kafka1:9092 orders --set retention.ms=86400000 --dry-run
  evenkeel topic create -b localhost:9092 scratch --replicas 1`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}
	f.cluster.register(cmd)
	flags := cmd.Flags()
	flags.StringVarP(&f.topic.Name, "topic", "t", "", "the topic's `name`, if it is not the argument")
	flags.Int32Var(&f.topic.Partitions, "partitions", 0, "number of partitions (default 3 a broker; see evenkeel plan)")
	flags.Int16Var(&f.topic.Replicas, "replicas", audit.SafeReplicas, "copies of each partition")
	flags.Int16Var(&f.minISR, "min-isr", 0, "replicas that must have a record before acks=all succeeds (default 2, or 1 with one replica)")
	flags.StringArrayVar(&f.settings, "set", nil, "topic setting as `name=value`; may be repeated")
	flags.BoolVar(&f.dryRun, "dry-run", false, "have the cluster check the topic, and create nothing")
	flags.BoolVar(&f.ifNotExists, "if-not-exists", false, "succeed, changing nothing, if the topic exists")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
	return cmd
}

// createdTopic is the --json form.
type createdTopic struct {
	plan.Topic
	Created bool     `json:"created"`
	Risks   []string `json:"risks"`
}

func (f *topicCreateFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.validate(cmd, args); err != nil {
		return err
	}
	risks, err := f.chooseSettings(cmd)
	if err != nil {
		return err
	}
	client, err := f.cluster.client(cmd)
	if err != nil {
		return err
	}
	defer client.Close()
	brokers, err := countBrokers(cmd.Context(), client)
	if err != nil {
		return err
	}
	f.topic.Partitions = cmp.Or(f.topic.Partitions, int32(plan.PerBroker*brokers))

	// Too few brokers are no error under --if-not-exists if the topic is there, so ask anyway.
	tooFew := checkReplicasFit(cmd, f.topic.Replicas, brokers)
	verb, create := "Created", f.topic.Create
	if f.dryRun || tooFew != nil {
		verb, create = "Would create", f.topic.Validate
	}
	switch err := create(cmd.Context(), client); {
	case f.ifNotExists && errors.Is(err, kerr.TopicAlreadyExists):
		return f.report(cmd, map[string]any{"topic": f.topic.Name, "created": false},
			fmt.Sprintf("Topic %s exists, and is left as it is. Check it with: evenkeel doctor -t %[1]s", f.topic.Name))
	case tooFew != nil || err != nil:
		return cmp.Or(tooFew, err)
	}
	for _, risk := range risks {
		newLogger(cmd.ErrOrStderr()).Warn(risk)
	}
	parts := []string{countOf(f.topic.Partitions, "partition"), countOf(f.topic.Replicas, "replica")}
	for _, name := range slices.Sorted(maps.Keys(f.topic.Settings)) {
		parts = append(parts, name+"="+f.topic.Settings[name])
	}
	return f.report(cmd, createdTopic{f.topic, !f.dryRun, risks}, fmt.Sprintf("%s topic %s: %s.", verb, f.topic.Name, strings.Join(parts, ", ")))
}

func (f *topicCreateFlags) report(cmd *cobra.Command, result any, text string) error {
	if f.json {
		return writeJSON(cmd.OutOrStdout(), result)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), printable(text))
	return err
}

func (f *topicCreateFlags) validate(cmd *cobra.Command, args []string) error {
	if (len(args) == 1) == (f.topic.Name != "") {
		return usageErrorf("name the topic once: as the argument, or with -t")
	}
	if len(args) == 1 {
		f.topic.Name = args[0]
	}
	switch partitions := f.topic.Partitions; {
	case cmd.Flags().Changed("partitions") && (partitions < 1 || partitions > plan.MostPartitions):
		return usageErrorf("--partitions is %d, must be 1 to %d", partitions, plan.MostPartitions)
	case f.topic.Replicas < 1:
		return usageErrorf("--replicas is %d, must be at least 1", f.topic.Replicas)
	}
	return checkTopicName(f.topic.Name)
}

// chooseSettings lays the user's settings over the safe ones, and says what they risk.
func (f *topicCreateFlags) chooseSettings(cmd *cobra.Command) (risks []string, err error) {
	settings := plan.SafeSettings(f.topic.Replicas)
	for _, setting := range f.settings {
		name, value, ok := strings.Cut(setting, "=")
		if name = strings.TrimSpace(name); !ok || name == "" {
			return nil, usageErrorf("--set takes name=value, not %q", setting)
		}
		if name == audit.MinISRName && cmd.Flags().Changed("min-isr") {
			return nil, usageErrorf("give the minimum ISR once: with --min-isr, or with --set")
		}
		settings[name] = strings.TrimSpace(value)
	}
	if cmd.Flags().Changed("min-isr") {
		settings[audit.MinISRName] = strconv.Itoa(int(f.minISR))
	}
	replicas := int(f.topic.Replicas)
	minISR, _ := strconv.Atoi(settings[audit.MinISRName])
	if minISR < 1 || minISR > replicas {
		return nil, usageErrorf("the minimum ISR is %s, must be from 1 to the number of replicas, %d", settings[audit.MinISRName], replicas)
	}
	f.topic.Settings = settings
	return audit.TopicRisks(replicas, minISR, strings.EqualFold(settings[audit.UncleanName], "true")), nil
}

func countBrokers(ctx context.Context, client *kgo.Client) (int, error) {
	metadata, err := kadm.NewClient(client).BrokerMetadata(ctx)
	if err != nil {
		return 0, fmt.Errorf("list the brokers: %w", err)
	}
	return len(metadata.Brokers), nil
}

// checkReplicasFit never settles for fewer copies on the user's behalf.
func checkReplicasFit(cmd *cobra.Command, replicas int16, brokers int) error {
	up := countOf(brokers, "broker")
	switch {
	case int(replicas) <= brokers:
		return nil
	case cmd.Flags().Changed("replicas"):
		return fmt.Errorf("--replicas is %d, but the cluster has only %s up", replicas, up)
	}
	return usageErrorf("a safe topic has %d replicas, but the cluster has only %s up: add brokers, or accept fewer copies with --replicas %d", replicas, up, brokers)
}

// legalTopicName is Kafka's rule, which the embedded cluster does not enforce.
// It also makes a name safe to print inside a command.
var legalTopicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

func checkTopicName(name string) error {
	if !legalTopicName.MatchString(name) || name == "." || name == ".." {
		return usageErrorf("%q is not a topic name: use 1 to 249 letters, digits, dots, hyphens and underscores", name)
	}
	return nil
}
