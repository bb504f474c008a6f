// Package doctor is the command that checks a cluster and its config files.
package doctor

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel/internal/audit"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/clientprops"
	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/top"
)

type doctorFlags struct {
	cluster                       flags.Cluster
	read                          audit.Options
	servers, producers, consumers []string
	groups                        []string
	instances                     int
	ifDown                        int32
	all, json                     bool
}

// diagnosis is the result of doctor, and its --json form.
type diagnosis struct {
	Findings []audit.Finding `json:"findings"`
	Checked  struct {
		Brokers    int `json:"brokers"`
		Topics     int `json:"topics"`
		Partitions int `json:"partitions"`
		Groups     int `json:"groups"`
		Files      int `json:"files"`
	} `json:"checked"`
	Failures []audit.Failure `json:"if_broker_dies,omitempty"`
	Stalls   []audit.Stall   `json:"if_broker_stalls,omitempty"`

	unmeasured []int32 // brokers whose traffic Stalls leaves out
}

func Command() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find out whether a cluster can lose data or stop",
		Long: `Check a live cluster with its consumer groups, config files, or both. Each
finding says what can happen, to what, and how to fix it. What cannot be read is
reported as unknown. Nothing is changed.
The exit status is 1 if there is any finding.`,
		Example: `  evenkeel doctor -b kafka1:9092
  evenkeel doctor -b kafka1:9092 --if-down 2
  evenkeel doctor -b kafka1:9092 -t orders --producer-config producer.properties
  evenkeel doctor --producer-config application.yml --consumer-config application.yml
  evenkeel doctor --server-config kafka1.properties --server-config kafka2.properties`,
		RunE: f.run,
	}
	f.cluster.Register(cmd)
	flags := cmd.Flags()
	flags.StringSliceVarP(&f.read.Topics, "topic", "t", nil, "check only these `topics`, and Kafka's own")
	flags.StringArrayVarP(&f.groups, "group", "g", nil, "check only this consumer `group`; may be repeated")
	flags.StringArrayVar(&f.servers, "server-config", nil, "check a broker's or controller's properties `file`; repeat it, or list more files after it")
	flags.StringArrayVar(&f.producers, "producer-config", nil, "check a producer's `file`: properties, or Spring's, Connect's or MirrorMaker's")
	flags.StringArrayVar(&f.consumers, "consumer-config", nil, "check a consumer's `file`, of the same kinds")
	flags.Int32Var(&f.ifDown, "if-down", 0, "list the partitions that would suffer if this `broker` died now")
	flags.DurationVar(&f.read.Sample, "sample", time.Second, "how long to measure traffic, and a tenth of the wait for a late group's commit; 0 skips both")
	flags.IntVar(&f.instances, "producers", 1, "how many producers share a topic's traffic")
	flags.DurationVar(&f.read.Timeout, "timeout", 3*time.Second, "how long to wait for a broker's first answer")
	flags.BoolVar(&f.all, "all", false, "list every subject of a finding, each with its fix")
	flags.BoolVar(&f.json, "json", false, "print the result as JSON")
	return cmd
}

func (f *doctorFlags) run(cmd *cobra.Command, args []string) error {
	if err := f.validate(cmd, args); err != nil {
		return err
	}
	result := diagnosis{Findings: []audit.Finding{}}
	producers, err := f.checkFiles(&result)
	if err != nil {
		return err
	}
	if f.cluster.Given() {
		if err := f.checkCluster(cmd, &result, producers); err != nil {
			return err
		}
	}
	groups := audit.Group(result.Findings)
	if f.json {
		result.Findings = append(result.Findings[:0], slices.Concat(groups...)...)
		err = term.WriteJSON(cmd.OutOrStdout(), result)
	} else {
		err = result.write(cmd.OutOrStdout(), groups, f.all, cmd.Flags().Changed("if-down"))
	}
	if err == nil && len(groups) > 0 {
		return term.ErrReported
	}
	return err
}

func (f *doctorFlags) validate(cmd *cobra.Command, args []string) error {
	clientFiles := len(f.producers) + len(f.consumers)
	switch {
	case len(args) > 0 && (len(f.servers) == 0 || clientFiles > 0):
		return term.Usagef("say what %q is, with --server-config, --producer-config or --consumer-config", args[0])
	case !f.cluster.Given() && len(f.servers)+clientFiles == 0:
		return term.Usagef("nothing to check: give -b host:port, or a file with --server-config, --producer-config or --consumer-config")
	case !f.cluster.Given() && (len(f.read.Topics)+len(f.groups) > 0 || cmd.Flags().Changed("if-down")):
		return term.Usagef("-t, -g and --if-down need a cluster: give -b host:port")
	case f.instances < 1 || f.read.Timeout <= 0 || f.read.Sample < 0:
		return term.Usagef("--producers and --timeout must be above 0, and --sample at least 0")
	}
	f.servers = append(f.servers, args...) // as from --server-config *.properties
	return nil
}

// checkFiles returns the producers' files, which the cluster's traffic also bears on.
func (f *doctorFlags) checkFiles(result *diagnosis) ([]audit.File, error) {
	roles := [...]clientprops.Role{clientprops.ServerRole, clientprops.ProducerRole, clientprops.ConsumerRole}
	var files [len(roles)][]audit.File
	for kind, paths := range [][]string{f.servers, f.producers, f.consumers} {
		for _, path := range paths {
			file, err := audit.ReadFile(path, roles[kind])
			if err != nil {
				return nil, err
			}
			files[kind] = append(files[kind], file)
			result.Checked.Files++
		}
	}
	servers, producers, consumers := files[0], files[1], files[2]
	result.Findings = append(result.Findings, audit.CheckServers(servers)...)
	for _, file := range producers {
		result.Findings = append(result.Findings, audit.CheckProducer(file)...)
	}
	for _, file := range consumers {
		result.Findings = append(result.Findings, audit.CheckConsumer(file)...)
	}
	return producers, nil
}

func (f *doctorFlags) checkCluster(cmd *cobra.Command, result *diagnosis, producers []audit.File) error {
	brokers, connection, err := f.cluster.Connection(cmd)
	if err != nil {
		return err
	}
	client, err := f.cluster.Client(cmd)
	if err != nil {
		return err
	}
	defer client.Close()
	stop := term.ShowProgress(cmd.ErrOrStderr(), func() string { return "reading the cluster" })
	var groups audit.Groups
	var reading sync.WaitGroup
	reading.Go(func() {
		groups = audit.ReadGroups(cmd.Context(), top.Config{Brokers: brokers, Connection: cluster.Connection(connection), Groups: f.groups}, f.read)
	})
	snapshot, err := audit.Read(cmd.Context(), client, f.read)
	reading.Wait()
	stop()
	if err = cmp.Or(err, cmd.Context().Err()); err != nil {
		return err
	}
	result.Findings, result.Checked.Groups = append(result.Findings, snapshot.CheckGroups(groups)...), len(groups.After.Groups)
	result.add(snapshot, producers, f.instances)
	if cmd.Flags().Changed("if-down") {
		result.Failures = slices.DeleteFunc(result.Failures, func(failure audit.Failure) bool { return failure.Broker != f.ifDown })
		if len(result.Failures) == 0 {
			return term.Usagef("--if-down: no broker %d is up", f.ifDown)
		}
	}
	return nil
}

func (d *diagnosis) add(snapshot *audit.Snapshot, producers []audit.File, instances int) {
	d.Findings = append(d.Findings, snapshot.Findings()...)
	d.Failures = snapshot.Failures()
	d.Checked.Brokers = len(snapshot.Brokers)
	for _, topic := range snapshot.Topics {
		d.Checked.Topics += min(1, len(topic.Partitions))
		d.Checked.Partitions += len(topic.Partitions)
	}
	for _, broker := range snapshot.Brokers {
		if broker.RatesErr != nil {
			d.unmeasured = append(d.unmeasured, broker.ID)
		}
	}
	if len(producers) == 0 {
		d.Stalls = snapshot.Stalls(audit.JavaBufferBytes, instances)
	}
	for _, file := range producers {
		stalls, findings := snapshot.CheckBuffer(file, instances)
		d.Stalls, d.Findings = append(d.Stalls, stalls...), append(d.Findings, findings...)
	}
}
