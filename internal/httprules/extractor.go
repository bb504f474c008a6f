package httprules

import (
	"bytes"
	"cmp"
	"container/list"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/route"
)

// DefaultSamples is how many requests a rule is learned from.
const DefaultSamples = 100

const (
	defaultLearningBytes = 64 << 20
	maxHeldBytes         = 8 << 20
	maxParsedBytes       = 4 << 20 // of the payloads whose rules are kept parsed

	closeGrace = time.Second
)

var errOutputStuck = errors.New("the output takes no more records")

// ExtractConfig configures an Extractor.
type ExtractConfig struct {
	Releases *evenkeel.Releases

	// Write takes each output record, one call at a time, and must copy it.
	Write func(ctx context.Context, key, record []byte) error

	// ReadOnly keeps the rules that are learned to this extractor, and releases no key.
	ReadOnly bool

	// Samples defaults to DefaultSamples.
	Samples int

	// LearningBytes is the memory for keys without a rule. Default 64 MiB.
	LearningBytes int
}

// Counts says what an Extractor has done.
type Counts struct {
	Fits, Misfits, NoRule, Unreadable int64

	Rules    int64 // that were stored
	Released int64 // keys
}

// Records is the number of records written.
func (c Counts) Records() int64 { return c.Fits + c.Misfits + c.NoRule + c.Unreadable }

// Extractor writes one typed record for each shipped request, and learns and
// releases the keys that have no rule. Give Handle to evenkeel.Consume, and call
// Flush in its BeforeCommit. After an error from either, output may be missing,
// so every later call fails too.
type Extractor struct {
	config   ExtractConfig
	releaser *releaser

	mu        sync.Mutex
	learners  learners
	holding   []*learner
	heldBytes int

	parsed      map[string]*Rule // by payload; nil for one that is no rule
	parsedBytes int

	request shipped // the one in hand
	name    []byte  // of its rule
	sample  shipped // a held one, while it is written
	typist  typist
	err     error

	counting sync.Mutex // not mu, which a stuck output holds
	counts   Counts
}

// NewExtractor returns an extractor, which the caller closes.
func NewExtractor(config ExtractConfig) *Extractor {
	config.Samples = cmp.Or(config.Samples, DefaultSamples)
	x := &Extractor{
		config:   config,
		learners: learners{budget: cmp.Or(config.LearningBytes, defaultLearningBytes), byName: map[string]*list.Element{}},
		parsed:   map[string]*Rule{},
	}
	x.releaser = startReleaser(config.Releases, x.offerEnded)
	return x
}

// Handle writes a request's record now, or by the next Flush if it is a sample.
func (x *Extractor) Handle(ctx context.Context, m evenkeel.Message) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	record := stored{key: m.Key, value: string(m.Value), partition: m.Partition, offset: m.Offset}
	if !x.read(record) {
		x.typist.unreadable(record)
		x.emit(ctx, record, &x.counts.Unreadable)
		return x.err
	}
	if m.Key == nil {
		var alone evidence
		alone.add(x.request.fields)
		x.write(ctx, record, &x.request, alone.rule(), true)
		return x.err
	}
	fetched, err := x.fetchRule(ctx, m, record)
	if err != nil {
		return err
	}
	l := x.learners.find(x.name)
	rule, vacant := x.lookUp(m.Key)
	if l != nil && l.declined && vacant {
		x.learners.remove(l) // What was in its rule's way is gone.
		l = nil
	}
	switch {
	case rule != nil:
		if l != nil {
			x.writeHeld(ctx, l, rule)
			x.learners.remove(l)
		}
		x.write(ctx, record, &x.request, rule, false)
	case l != nil && l.rule != nil:
		l.asked = l.asked || fetched
		x.offer(l)
		x.write(ctx, record, &x.request, l.rule, false)
	default:
		x.learn(ctx, record, fetched)
	}
	return x.err
}

// read makes a record the request in hand, and reports whether it is a request.
func (x *Extractor) read(record stored) bool {
	readable := x.request.parse(record.value)
	x.name = appendRuleName(x.name[:0], x.request.method, record.key)
	return readable
}

// lookUp finds the rule of the request in hand. If there is none, vacant says
// that an operator has cleared the place where it would be stored.
func (x *Extractor) lookUp(key []byte) (rule *Rule, vacant bool) {
	payload, released := x.config.Releases.Lookup(key)
	first := x.parse(payload)
	if first.covers(x.request.method) {
		return first, false
	}
	ownPayload, ownReleased := x.config.Releases.Lookup(x.name)
	if own := x.parse(ownPayload); own.covers(x.request.method) {
		return own, false
	}
	if first != nil {
		payload, released = ownPayload, ownReleased
	}
	return nil, released && len(payload) == 0
}

// fetchRule brings the view up to date for a record that was spread before its
// release got here. It asks once a key, since another client may spread without one.
func (x *Extractor) fetchRule(ctx context.Context, m evenkeel.Message, record stored) (fetched bool, err error) {
	if reason, _ := m.Moved(); reason != route.Released || x.config.Releases.Released(m.Key) {
		return false, nil
	}
	if l := x.learners.find(x.name); l != nil && l.asked {
		return true, nil
	}
	x.mu.Unlock() // An outage of the releases topic must not hold up a commit.
	_, err = x.config.Releases.Fetch(ctx, m.Key)
	x.mu.Lock()
	x.read(record)
	if errors.Is(err, evenkeel.ErrNeverReleased) {
		return true, nil
	}
	return true, err
}

func (x *Extractor) parse(payload []byte) *Rule {
	rule, ok := x.parsed[string(payload)]
	if !ok {
		if x.parsedBytes += len(payload); x.parsedBytes > maxParsedBytes {
			clear(x.parsed)
			x.parsedBytes = len(payload)
		}
		rule, _ = ParseRule(payload)
		x.parsed[string(payload)] = rule
	}
	return rule
}

func (x *Extractor) learn(ctx context.Context, record stored, asked bool) {
	l := x.learners.find(x.name)
	if l == nil {
		l = x.learners.add(x.name, x.request.method)
	}
	l.asked = l.asked || asked
	l.evidence.add(x.request.fields)
	x.learners.recount(l)
	if len(l.held) == 0 {
		x.holding = append(x.holding, l)
	}
	record.key = bytes.Clone(record.key) // or it would keep its whole fetch in memory
	l.held = append(l.held, record)
	x.heldBytes += len(record.key) + len(record.value) + learnerBytes

	if l.evidence.samples >= x.config.Samples {
		l.rule = l.evidence.rule()
		x.writeHeld(ctx, l, l.rule)
		x.offer(l)
	}
	if x.heldBytes > maxHeldBytes {
		x.flush(ctx)
	}
}

func (x *Extractor) offer(l *learner) {
	if !l.offered && !x.config.ReadOnly {
		l.offered = x.releaser.offer(l)
	}
}

// offerEnded keeps the learner of a key that was not released, or it would be
// learned and offered again and again.
func (x *Extractor) offerEnded(l *learner, kept storage, err error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.err, l.declined = cmp.Or(x.err, err), kept == notStored; l.declined {
		return
	}
	if x.count(&x.counts.Rules); kept == withKey {
		x.count(&x.counts.Released)
	}
	x.learners.remove(l)
}

// writeHeld types a key's waiting samples by its rule or, if that is nil, by
// what its samples have shown so far.
func (x *Extractor) writeHeld(ctx context.Context, l *learner, rule *Rule) {
	draft := rule == nil
	if draft && len(l.held) > 0 {
		rule = l.evidence.rule()
	}
	for _, record := range l.held {
		x.sample.parse(record.value) // It was readable when it was held.
		x.write(ctx, record, &x.sample, rule, draft)
	}
	l.held = nil
}

func (x *Extractor) write(ctx context.Context, record stored, request *shipped, rule *Rule, draft bool) {
	switch x.typist.write(record, request, rule, draft) {
	case Fits:
		x.emit(ctx, record, &x.counts.Fits)
	case Misfit:
		x.emit(ctx, record, &x.counts.Misfits)
	default:
		x.emit(ctx, record, &x.counts.NoRule)
	}
}

// emit hands the typist's line to the output.
func (x *Extractor) emit(ctx context.Context, record stored, count *int64) {
	if x.err != nil {
		return
	}
	if x.err = x.config.Write(ctx, record.key, x.typist.line); x.err == nil {
		x.count(count)
	}
}

func (x *Extractor) count(count *int64) {
	x.counting.Lock()
	defer x.counting.Unlock()
	*count++
}

// Flush writes the samples that still wait for a rule. Their evidence is kept.
func (x *Extractor) Flush(ctx context.Context) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.flush(ctx)
	return x.err
}

func (x *Extractor) flush(ctx context.Context) {
	for _, l := range x.holding {
		x.writeHeld(ctx, l, nil)
	}
	x.holding, x.heldBytes = nil, 0
}

// Counts returns a snapshot.
func (x *Extractor) Counts() Counts {
	x.counting.Lock()
	defer x.counting.Unlock()
	return x.counts
}

// Close waits, until ctx ends, for the rules that were learned to be released.
// Held samples are dropped: no commit covers them.
func (x *Extractor) Close(ctx context.Context) error {
	closed := make(chan error, 1)
	go func() { closed <- x.close(ctx) }()
	select {
	case err := <-closed:
		return err
	case <-ctx.Done():
	}
	select {
	case err := <-closed:
		return err
	case <-time.After(closeGrace): // Consume has left behind a Write that a full pipe blocks
		return errOutputStuck
	}
}

func (x *Extractor) close(ctx context.Context) error {
	var unoffered []*learner
	x.mu.Lock()
	for _, element := range x.learners.byName {
		if l := element.Value.(*learner); l.rule != nil && !l.offered && !x.config.ReadOnly {
			unoffered = append(unoffered, l)
		}
	}
	x.mu.Unlock()
	err := x.releaser.close(ctx, unoffered)
	x.mu.Lock()
	defer x.mu.Unlock()
	return cmp.Or(x.err, err)
}
