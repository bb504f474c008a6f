package sidecar

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/sidecar"
	"github.com/evenkeel/evenkeel/route"
)

// checkPatience bounds the check of the named topics at the start.
const checkPatience = time.Second

// deliveryFlags say how records get to the cluster.
type deliveryFlags struct {
	cluster   flags.Cluster
	topics    []string
	spread    []string
	onStall   []string
	steering  flags.Steering
	spoolDir  string
	spoolSize flags.ByteSize
}

func (f *deliveryFlags) register(cmd *cobra.Command) {
	f.cluster.Register(cmd)
	f.spoolSize = 4 << 30
	set := cmd.Flags()
	set.StringSliceVar(&f.topics, "topics", nil, "let clients see and write only these `topics`")
	set.StringSliceVar(&f.spread, "spread", nil, "let a topic's keys leave home and give up their order, as `topic=keys`: released, hot or all; may be repeated")
	set.StringSliceVar(&f.onStall, "on-stall", nil, "move a stalled partition's keys, as `topic=reroute`, or reroute alone for the topics of --spread and --topics; may be repeated")
	f.steering.Register(cmd)
	set.StringVar(&f.spoolDir, "spool", "", "keep a stalled partition's records in this `directory`, and answer from there")
	set.Var(&f.spoolSize, "spool-size", "most disk space for the spool")
	_ = cmd.MarkFlagDirname("spool") // the flag exists
}

func (f *deliveryFlags) configure(cmd *cobra.Command, config *sidecar.Config) error {
	p, err := f.cluster.ProducerConfig(cmd)
	if err != nil {
		return err
	}
	p.SpoolDir, p.SpoolBytes = f.spoolDir, int64(f.spoolSize)
	var problems term.Problems
	f.readSpread(&p, &problems)
	f.readOnStall(&p, &problems)
	problems = append(problems, f.steering.Apply(&p))
	for _, topic := range slices.Concat(f.topics, namedTopics(p)) {
		err := flags.CheckTopicName(topic)
		problems.Require(err == nil, "%w", err)
		problems.Require(len(f.topics) == 0 || slices.Contains(f.topics, topic), "%q is not among --topics", topic)
	}
	spools, changed := f.spoolDir != "", cmd.Flags().Changed
	// An unset variable in a script must not silently lift a limit or a safeguard.
	problems.Require(len(f.topics) > 0 || !changed("topics"), "--topics cannot be empty")
	problems.Require(spools || !changed("spool"), "--spool cannot be empty")
	problems.Require(spools || !changed("spool-size"), "--spool-size needs --spool")
	problems.Require(f.spoolSize >= 1<<20, "--spool-size is %v: the least is 1MiB", &f.spoolSize)
	problems.Require(spools || len(f.onStall) == 0, "--on-stall needs --spool: a batch that may have been written cannot move, and would hold up its client")
	problems.Require(p.FollowLag == "" || len(f.spread) > 0, "--follow-lag steers spreading, so it needs --spread")
	problems.Require(!p.PreferRack || len(f.spread) > 0, "--prefer-rack steers spreading, so it needs --spread")
	problems.Require(p.Acks == evenkeel.AcksAll, "%w: remove acks from -F and -X", sidecar.ErrWeakAcks)
	config.Producer, config.Topics = p, f.topics
	return errors.Join(problems...)
}

func (f *deliveryFlags) readSpread(p *evenkeel.ProducerConfig, problems *term.Problems) {
	p.TopicRouting = map[string]route.Config{}
	for _, text := range f.spread {
		var routing route.Config
		topic, keys, _ := strings.Cut(text, "=")
		_, twice := p.TopicRouting[topic]
		problems.Require(!twice, "--spread names %q twice", topic)
		problems.Require(keys != "" && routing.Spread.UnmarshalText([]byte(keys)) == nil,
			"--spread is %q: want a topic, = and one of none, released, hot or all, such as orders=hot", text)
		p.TopicRouting[topic] = routing
	}
}

func (f *deliveryFlags) readOnStall(p *evenkeel.ProducerConfig, problems *term.Problems) {
	p.TopicOnStall = map[string]evenkeel.StallPolicy{}
	for _, text := range f.onStall {
		var topics []string
		if topic, ok := strings.CutSuffix(text, "=reroute"); ok {
			topics = []string{topic}
		} else if text == "reroute" {
			topics = slices.AppendSeq(slices.Clone(f.topics), maps.Keys(p.TopicRouting))
		}
		problems.Require(len(topics) > 0, "--on-stall is %q: want a topic and =reroute, such as clicks=reroute", text)
		for _, topic := range topics {
			p.TopicOnStall[topic] = evenkeel.StallReroute
		}
	}
}

func namedTopics(p evenkeel.ProducerConfig) []string {
	topics := slices.AppendSeq(slices.Collect(maps.Keys(p.TopicRouting)), maps.Keys(p.TopicOnStall))
	slices.Sort(topics)
	return slices.Compact(topics)
}

// followReleases makes each topic's routing spread its released keys, where it
// asks for that. The caller calls closeAll, after an error too.
func (f *deliveryFlags) followReleases(cmd *cobra.Command, p *evenkeel.ProducerConfig) (closeAll func(), err error) {
	topics := slices.Collect(maps.Keys(p.TopicRouting))
	routings, opened := make([]route.Config, len(topics)), make([]*evenkeel.Releases, len(topics))
	// This prints any warnings, so that the goroutines below only read the flags.
	if _, _, err := f.cluster.Connection(cmd); err != nil {
		return func() {}, err
	}
	var opening errgroup.Group // all at once, since each waits a while for a cluster that is down
	for i, topic := range topics {
		routings[i] = p.TopicRouting[topic]
		opening.Go(func() (err error) {
			one := flags.Producer{Cluster: f.cluster, Topic: topic}
			opened[i], err = one.FollowReleases(cmd, &routings[i], f.spoolDir)
			return err
		})
	}
	err = opening.Wait()
	for i, topic := range topics {
		p.TopicRouting[topic] = routings[i]
	}
	return func() {
		for _, releases := range opened {
			if releases != nil {
				releases.Close()
			}
		}
	}, err
}
