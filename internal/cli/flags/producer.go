package flags

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/route"
)

var stallPolicies = map[string]evenkeel.StallPolicy{
	"spool": evenkeel.StallSpool, "reject": evenkeel.StallReject, "wait": evenkeel.StallWait, "reroute": evenkeel.StallReroute,
}

// Producer are the flags of every command that sends its input to a topic.
type Producer struct {
	Cluster   Cluster
	Metrics   Metrics
	Topic     string
	Routing   route.Config
	steering  Steering
	codec     string
	onStall   string
	spoolDir  string
	spoolSize ByteSize
	Rate      float64
}

// Register adds the flags. What routing holds by then is their default.
func (f *Producer) Register(cmd *cobra.Command) {
	f.Cluster.Register(cmd)
	f.Metrics.Register(cmd)
	f.spoolSize = 4 << 30
	flags := cmd.Flags()
	flags.StringVarP(&f.Topic, "topic", "t", "", "`topic` to send to")
	flags.TextVar(&f.Routing.Spread, "spread", f.Routing.Spread, "`keys` that may leave home, and give up their order: none, released, hot or all")
	f.steering.Register(cmd)
	flags.TextVar(&f.Routing.Hash, "hash", f.Routing.Hash, "`hash` that finds a key's home: murmur2, crc32, fnv1a or java-string")
	flags.StringVarP(&f.codec, "compression", "z", "", "`codec`: none, gzip, snappy, lz4 or zstd")
	flags.StringVar(&f.onStall, "on-stall", "", "`policy` for a stalled partition's keys: spool (default), reject, wait or reroute")
	flags.StringVar(&f.spoolDir, "spool", "", "spool `directory` (default: under the user's state directory); also goes with --on-stall reroute")
	flags.Var(&f.spoolSize, "spool-size", "most disk space for the spool")
	flags.Float64Var(&f.Rate, "rate", 0, "send at most this many `records` a second")
	for flag, values := range map[string][]string{
		"spread":      {"none", "released", "hot", "all"},
		"hash":        {"murmur2", "crc32", "fnv1a", "java-string"},
		"compression": {"none", "gzip", "snappy", "lz4", "zstd"},
		"on-stall":    slices.Sorted(maps.Keys(stallPolicies)),
	} {
		_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	}
	_ = cmd.MarkFlagRequired("topic")
	_ = cmd.MarkFlagDirname("spool")
}

// RegisterPlacement adds the classic strategies, for a command whose keys are the user's own.
func (f *Producer) RegisterPlacement(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.TextVar(&f.Routing.Strategy, "strategy", f.Routing.Strategy, "`way` to choose a partition: key, round-robin or random")
	flags.Func("fix", "send a key to a partition, as `key=partition`; -1 is the last; may be repeated", f.fixKey)
	flags.Func("null-keys", "`where` records without a key go: spread (default), refuse, or a partition", f.placeNullKeys)
}

func (f *Producer) fixKey(text string) error {
	at := strings.LastIndexByte(text, '=')
	partition, err := strconv.ParseInt(text[at+1:], 10, 32)
	if at < 0 || err != nil {
		return errors.New("want key=partition, such as tenant-7=-1")
	}
	if f.Routing.Fixed == nil {
		f.Routing.Fixed = map[string]int32{}
	}
	f.Routing.Fixed[text[:at]] = int32(partition)
	return nil
}

func (f *Producer) placeNullKeys(text string) error {
	if partition, err := strconv.ParseInt(text, 10, 32); err == nil {
		f.Routing.NullKeys, f.Routing.NullPartition = route.NullFixed, int32(partition)
	} else if f.Routing.NullKeys.UnmarshalText([]byte(text)) != nil || f.Routing.NullKeys == route.NullFixed {
		return errors.New("want spread, refuse or a partition's number")
	}
	return nil
}

// Config checks the flags, without connecting. It leaves SpoolDir empty for the default spool.
func (f *Producer) Config(cmd *cobra.Command) (evenkeel.ProducerConfig, error) {
	if f.codec != "" {
		f.Cluster.Overrides = append(f.Cluster.Overrides, "compression.type="+f.codec)
	}
	config, err := f.Cluster.ProducerConfig(cmd)
	if err != nil {
		return config, err
	}
	config.Routing, config.SpoolDir, config.SpoolBytes = f.Routing, f.spoolDir, int64(f.spoolSize)
	if err := f.steering.Apply(&config); err != nil {
		return config, err
	}
	policy, known := stallPolicies[f.onStall]
	if f.onStall == "" {
		policy, known = evenkeel.StallSpool, true
		if config.Acks == evenkeel.AcksNone && f.spoolDir == "" {
			policy = evenkeel.StallWait // a spool needs acknowledgements
		}
	}
	config.OnStall = policy
	switch {
	case !known:
		return config, term.Usagef("--on-stall is %q: want spool, reject, wait or reroute", f.onStall)
	case policy != evenkeel.StallSpool && policy != evenkeel.StallReroute && f.spoolDir != "":
		return config, term.Usagef("--spool does not go with --on-stall %s", f.onStall)
	case (policy == evenkeel.StallSpool || f.spoolDir != "") && config.Acks == evenkeel.AcksNone:
		return config, term.Usagef("a spool needs acknowledgements, so it does not go with acks=0")
	case f.spoolSize < 1<<20:
		return config, term.Usagef("--spool-size is %v: the least is 1MiB", &f.spoolSize)
	case f.Topic == "":
		return config, term.Usagef("-t cannot be empty")
	case cmd.Flags().Changed("rate") && !(f.Rate > 0 && f.Rate < math.Inf(1)):
		return config, term.Usagef("--rate is %v: want a number above zero", f.Rate)
	}
	return config, nil
}

// FollowReleases makes routing spread the topic's released keys, if --spread
// asks for that. With a spoolDir that remembers the cluster, it works during an
// outage too. The caller closes the releases, which may be nil.
func (f *Producer) FollowReleases(cmd *cobra.Command, routing *route.Config, spoolDir string) (*evenkeel.Releases, error) {
	if routing.Spread != route.SpreadReleased && routing.Spread != route.SpreadHot {
		return nil, nil
	}
	releases, err := f.Cluster.openReleases(cmd, f.Topic, spoolDir)
	switch {
	case err == nil:
		routing.Released = releases.Released
	case routing.Spread == route.SpreadHot && errors.Is(err, kerr.TopicAuthorizationFailed):
		term.NewLogger(cmd.ErrOrStderr()).Warn("releases may not be read, so only hot keys are spread", "cause", err)
		return nil, nil
	}
	return releases, err
}
