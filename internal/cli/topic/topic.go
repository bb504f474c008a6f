// Package topic holds the commands that create topics with safe settings, and list them.
package topic

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/audit"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/plan"
)

func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "topic",
		Short:   "Create topics with safe settings, and list them",
		Example: "  evenkeel topic create -b kafka1:9092 orders --partitions 24",
	}
	cmd.AddCommand(newTopicCreateCommand(), newTopicListCommand())
	return cmd
}

type topicCreateFlags struct {
	cluster                   flags.Cluster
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
A setting that the cluster's defaults already give is not stored on the topic.
With fewer than 3 brokers, choose the replicas yourself with --replicas.
A weaker choice is carried out, with a warning that says what it risks.`,
		Example: `  evenkeel topic create -b kafka1:9092 orders --partitions 24
  evenkeel topic create -b kafka1:9092 clickstream --set retention.ms=86400000 --dry-run
  evenkeel topic create -b localhost:9092 scratch --replicas 1`,
		Args: cobra.MaximumNArgs(1),
		RunE: f.run,
	}
	f.cluster.Register(cmd)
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
	Inherited []string `json:"inherited"` // the safe settings that are left to the cluster
	Created   bool     `json:"created"`
	Risks     []string `json:"risks"`
}

func (f *topicCreateFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.validate(cmd, args); err != nil {
		return err
	}
	risks, err := f.chooseSettings(cmd)
	if err != nil {
		return err
	}
	client, err := f.cluster.Client(cmd)
	if err != nil {
		return err
	}
	defer client.Close()
	brokers, err := flags.CountBrokers(cmd.Context(), client)
	if err != nil {
		return err
	}
	f.topic.Partitions = cmp.Or(f.topic.Partitions, int32(plan.PerBroker*brokers))

	// Too few brokers are no error under --if-not-exists if the topic is there, so ask anyway.
	tooFew := flags.CheckReplicasFit(cmd, f.topic.Replicas, brokers)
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
		term.NewLogger(cmd.ErrOrStderr()).Warn(risk)
	}
	parts := []string{term.Count(f.topic.Partitions, "partition"), term.Count(f.topic.Replicas, "replica")}
	for _, name := range slices.Sorted(maps.Keys(f.topic.Settings)) {
		parts = append(parts, name+"="+f.topic.Settings[name])
	}
	result := createdTopic{Topic: f.topic, Inherited: []string{}, Created: !f.dryRun, Risks: risks}
	for _, name := range slices.Sorted(maps.Keys(f.topic.Safety)) {
		if _, stored := f.topic.Settings[name]; !stored {
			result.Inherited = append(result.Inherited, name)
		}
	}
	text := fmt.Sprintf("%s topic %s: %s.", verb, f.topic.Name, strings.Join(parts, ", "))
	if len(result.Inherited) > 0 {
		text += " The cluster's default applies for " + strings.Join(result.Inherited, " and ") + "."
	}
	return f.report(cmd, result, text)
}

func (f *topicCreateFlags) report(cmd *cobra.Command, result any, text string) error {
	if f.json {
		return term.WriteJSON(cmd.OutOrStdout(), result)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), term.Printable(text))
	return err
}

func (f *topicCreateFlags) validate(cmd *cobra.Command, args []string) error {
	if (len(args) == 1) == (f.topic.Name != "") {
		return term.Usagef("name the topic once: as the argument, or with -t")
	}
	if len(args) == 1 {
		f.topic.Name = args[0]
	}
	switch partitions := f.topic.Partitions; {
	case cmd.Flags().Changed("partitions") && (partitions < 1 || partitions > plan.MostPartitions):
		return term.Usagef("--partitions is %d, must be 1 to %d", partitions, plan.MostPartitions)
	case f.topic.Replicas < 1:
		return term.Usagef("--replicas is %d, must be at least 1", f.topic.Replicas)
	}
	return flags.CheckTopicName(f.topic.Name)
}

// chooseSettings lays the user's settings over the safe ones, and says what they risk.
func (f *topicCreateFlags) chooseSettings(cmd *cobra.Command) (risks []string, err error) {
	settings := map[string]string{}
	for _, setting := range f.settings {
		name, value, ok := strings.Cut(setting, "=")
		if name = strings.TrimSpace(name); !ok || name == "" {
			return nil, term.Usagef("--set takes name=value, not %q", setting)
		}
		if name == audit.MinISRName && cmd.Flags().Changed("min-isr") {
			return nil, term.Usagef("give the minimum ISR once: with --min-isr, or with --set")
		}
		settings[name] = strings.TrimSpace(value)
	}
	if cmd.Flags().Changed("min-isr") {
		settings[audit.MinISRName] = strconv.Itoa(int(f.minISR))
	}
	f.topic.Settings, f.topic.Safety = settings, plan.SafeSettings(f.topic.Replicas)
	settings = maps.Clone(f.topic.Safety)
	maps.Copy(settings, f.topic.Settings)
	replicas := int(f.topic.Replicas)
	minISR, _ := strconv.Atoi(settings[audit.MinISRName])
	if minISR < 1 || minISR > replicas {
		return nil, term.Usagef("the minimum ISR is %s, must be from 1 to the number of replicas, %d", settings[audit.MinISRName], replicas)
	}
	return audit.TopicRisks(replicas, minISR, strings.EqualFold(settings[audit.UncleanName], "true")), nil
}
