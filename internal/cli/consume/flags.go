package consume

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/intake"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/input"
	"github.com/evenkeel/evenkeel/internal/recordjson"
)

// maxConsumeConcurrency keeps a slip of the finger from filling the process table.
const maxConsumeConcurrency = 4096

type consumeFlags struct {
	intake  intake.Flags
	topics  []string
	pattern string
	memory  flags.ByteSize
	drain   time.Duration

	// These say how to print.
	delimiter string
	template  []templatePart
	json      bool
	showNull  bool

	// These say how to hand records over.
	command                  string
	post                     postFlags
	concurrency, attempts    int
	order, deadLetter        string
	parallelReleased         bool
	blameRecords             bool
	backoff, timeout, outage time.Duration
	batch                    int
	batchBytes               flags.ByteSize
	batchWait                time.Duration
}

func (f *consumeFlags) register(cmd *cobra.Command) {
	f.memory, f.batchBytes = 64<<20, 1<<20
	f.intake.Register(cmd)
	f.post.register(cmd)
	set := cmd.Flags()
	set.StringSliceVarP(&f.topics, "topic", "t", nil, "`topic` to read; may be repeated")
	set.StringVar(&f.pattern, "pattern", "", "read every topic, later ones too, whose whole name matches this `regexp`")
	set.Var(&f.memory, "memory", "room for records that are fetched and not finished")
	set.DurationVar(&f.drain, "drain-timeout", 10*time.Second, "time for started work to finish at a rebalance or exit")

	set.StringVarP(&f.delimiter, "key-delimiter", "K", "", "print key, `delimiter` and value (\\t and \\xNN work)")
	set.FuncP("format", "f", "print each record in this `format`, such as '%o %k: %s\\n'", func(text string) (err error) {
		f.template, err = parseTemplate(text)
		return err
	})
	set.BoolVarP(&f.json, "json", "J", false, "one line of JSON a record, with headers and position; also as stdin or body")
	set.BoolVarP(&f.showNull, "show-null", "Z", false, "print null keys and values as NULL, not as empty")

	set.StringVar(&f.command, "exec", "", "shell `command` to run for each record")
	set.IntVar(&f.concurrency, "concurrency", 16, "commands or requests that run at once")
	set.StringVar(&f.order, "order", "key", "`what` keeps its order within a partition: key, partition, header:NAME, field:NAME or none")
	set.BoolVar(&f.parallelReleased, "parallel-released", false, "run a released key's records at the same time, though no producer spread them")
	set.IntVar(&f.attempts, "attempts", 5, "tries before a record is given up")
	set.DurationVar(&f.backoff, "backoff", 200*time.Millisecond, "wait before the second try; it doubles up to 30s")
	set.DurationVar(&f.timeout, "timeout", 0, "end a try after this long, and count it as failed (default: none for --exec, 30s for --post)")
	set.StringVar(&f.deadLetter, "dead-letter", "", "`topic` for the records that are given up")
	set.DurationVar(&f.outage, "outage-timeout", 0, "exit with status 1 once an outage has lasted this long; 0 for never (default: 5m with -e, else never)")
	set.BoolVar(&f.blameRecords, "blame-records", false, "give up every record that uses up its tries, even while all of them fail")
	set.IntVar(&f.batch, "batch", 0, "hand over up to `N` records at once, as JSON: lines on stdin, or an array as the body")
	set.Var(&f.batchBytes, "batch-bytes", "most bytes of keys, values and headers in a batch")
	set.DurationVar(&f.batchWait, "batch-wait", 10*time.Millisecond, "how long a batch may wait to fill")
}

func (f *consumeFlags) check(cmd *cobra.Command) error {
	given := cmd.Flags().Changed
	problems := f.intake.Check(cmd)
	// An unset shell variable must not quietly change what is run or printed.
	for _, name := range []string{"exec", "post", "post-ca", "post-cert", "post-key", "dead-letter", "key-delimiter", "pattern"} {
		problems.Require(!given(name) || cmd.Flag(name).Value.String() != "", "--%s cannot be empty", name)
	}
	need := func(met bool, what string, names ...string) {
		for _, name := range names {
			problems.Require(met || !given(name), "--%s needs %s", name, what)
		}
	}
	handsOver := given("exec") || given("post")
	need(handsOver, "--exec or --post: printing never gives a record up", "dead-letter", "attempts", "backoff", "timeout", "outage-timeout", "blame-records")
	need(handsOver, "--exec or --post", "batch", "parallel-released")
	need(given("batch"), "--batch", "batch-bytes", "batch-wait")
	need(given("post"), "--post", "post-header", "post-ca", "post-cert", "post-key")
	problems.Require(!given("exec") || !given("post"), "--exec does not go with --post")
	problems.Require(f.delimiter == "" && !f.showNull && f.template == nil || !f.json && !handsOver, "-K, -Z and -f do not go with --json, --exec or --post")

	f.checkTopics(cmd, &problems)
	f.checkAmounts(cmd, &problems)
	_, known := orderKey(f.order)
	problems.Require(known, "--order is %q, must be key, partition, header:NAME, field:NAME or none", f.order)
	problems.Require(!f.parallelReleased || f.order == "key", "--parallel-released does not go with --order %s", f.order)
	return errors.Join(problems...)
}

func (f *consumeFlags) checkTopics(cmd *cobra.Command, problems *term.Problems) {
	_, err := regexp.Compile(f.pattern)
	problems.Require(err == nil, "--pattern: %v", err)
	problems.Require((len(f.topics) > 0 || f.pattern != "") && !slices.Contains(f.topics, ""), "give the topic to read with -t")
	problems.Require(!slices.ContainsFunc(f.topics, func(t string) bool { return strings.ContainsAny(t, "^*") }), "-t takes names: give a regular expression with --pattern")
	problems.Require(f.pattern == "" || !f.parallelReleased && !cmd.Flags().Changed("partition"), "-p and --parallel-released do not go with --pattern")
	problems.Require(f.deadLetter == "" || !slices.Contains(f.topics, f.deadLetter), "--dead-letter cannot be a topic that is being read")
}

func (f *consumeFlags) checkAmounts(cmd *cobra.Command, problems *term.Problems) {
	require := problems.Require
	require(f.concurrency >= 1 && f.concurrency <= maxConsumeConcurrency, "--concurrency is %d, must be 1 to %d", f.concurrency, maxConsumeConcurrency)
	require(f.attempts >= 1, "--attempts is %d, must be at least 1", f.attempts)
	require(f.backoff > 0, "--backoff is %v, must be more than 0", f.backoff)
	require(f.timeout >= 0, "--timeout is %v, must not be negative", f.timeout)
	require(f.outage >= 0, "--outage-timeout is %v, must not be negative", f.outage)
	require(f.drain > 0 && f.drain <= 24*time.Hour, "--drain-timeout is %v, must be more than 0 and at most 24h", f.drain)
	require(f.memory >= 1<<20, "--memory is %v, must be at least 1MiB", &f.memory)
	require(f.batch >= 1 || !cmd.Flags().Changed("batch"), "--batch is %d, must be at least 1", f.batch)
	require(f.batchBytes >= 1, "--batch-bytes must be at least 1")
	require(f.batchWait >= 0, "--batch-wait is %v, must not be negative", f.batchWait)
}

func (f *consumeFlags) config(cmd *cobra.Command) (evenkeel.ConsumerConfig, error) {
	if err := f.check(cmd); err != nil {
		return evenkeel.ConsumerConfig{}, err
	}
	config, err := f.intake.Config(cmd, f.topics)
	config.TopicPattern, config.MemoryBytes, config.DrainTimeout = f.pattern, int(f.memory), f.drain
	if f.command == "" && f.post.url == "" {
		return config, err
	}
	config.Concurrency, config.PartitionOrder = f.concurrency, f.order == "partition"
	config.OrderKey, _ = orderKey(f.order)
	config.MaxAttempts, config.Backoff = f.attempts, f.backoff
	config.DeadLetterTopic, config.BlameRecords = f.deadLetter, f.blameRecords
	// The library takes zero for its default, and a negative time for none.
	if cmd.Flags().Changed("outage-timeout") {
		config.OutageTimeout = cmp.Or(f.outage, -1)
	}
	if f.batch > 0 {
		config.BatchRecords, config.BatchBytes, config.BatchWait = f.batch, int(f.batchBytes), cmp.Or(f.batchWait, -1)
	}
	return config, err
}

// orderKey reads --order. It gives no function for the orders that the library
// has. Records that lack the header or the field keep their order among
// themselves, so that a misspelt name costs speed and not order.
func orderKey(order string) (key func(evenkeel.Message) []byte, known bool) {
	kind, name, _ := strings.Cut(order, ":")
	orEmpty := func(text []byte, _ bool) []byte {
		if text == nil {
			return []byte{}
		}
		return text
	}
	switch {
	case order == "none":
		return func(evenkeel.Message) []byte { return nil }, true
	case kind == "header" && name != "":
		return func(m evenkeel.Message) []byte { return orEmpty(m.Header(name)) }, true
	case kind == "field" && name != "":
		field := input.NewField(name)
		return func(m evenkeel.Message) []byte { return orEmpty(field.Find(m.Value)) }, true
	}
	return nil, order == "key" || order == "partition"
}

func (f *consumeFlags) format(terminal bool) intake.Format {
	text := textFormat{delimiter: flags.UnescapeDelimiter(f.delimiter), showNull: f.showNull, terminal: terminal}
	switch {
	case f.json:
		return recordjson.Append
	case f.template != nil:
		return template{f.template, text}.append
	}
	return text.append
}
