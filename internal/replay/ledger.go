package replay

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel"
)

// LedgerTopic names the topic that lists what was sent back from a dead-letter
// topic. It is also the transactional id, so that one run at a time writes it.
//
// A group's offsets would not do: they expire, and cannot say which letters a
// filter has passed over.
func LedgerTopic(deadLetterTopic string) string { return deadLetterTopic + ".evenkeel-redriven" }

const ledgerVersion = "v1"

// ledger holds the records that have been sent back.
type ledger map[fingerprint]struct{}

func ledgerEntry(sent []fingerprint) []byte {
	entry := []byte(ledgerVersion)
	for _, f := range sent {
		entry = hex.AppendEncode(append(entry, ' '), f[:])
	}
	return entry
}

// apply refuses an entry that it cannot read, since its letters would go twice.
func (l ledger) apply(entry []byte) error {
	words := bytes.Split(entry, []byte(" "))
	if string(words[0]) != ledgerVersion {
		return fmt.Errorf("it begins with %.20q, and this evenkeel reads only %s", words[0], ledgerVersion)
	}
	for _, word := range words[1:] {
		f, err := hex.AppendDecode(nil, word)
		if err != nil || len(f) != len(fingerprint{}) {
			return fmt.Errorf("%.40q is not a record's fingerprint", word)
		}
		l[fingerprint(f)] = struct{}{}
	}
	return nil
}

// openLedger ends any other run, whether alive or crashed, and only then reads
// what has been sent. A dry run only reads.
func (r *redrive) openLedger(ctx context.Context) (ledger, error) {
	sent, topic := ledger{}, LedgerTopic(r.Topic)
	_, err := r.control.Describe(ctx, topic)
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		if r.DryRun {
			return sent, nil
		}
		if err := r.createLedger(ctx); err != nil {
			return nil, err
		}
	}
	if !r.DryRun {
		if err := r.fence(ctx); err != nil {
			return nil, err
		}
	}
	ours, oursKnown := retention(ctx, r.admin, topic)
	if theirs, known := retention(ctx, r.admin, r.Topic); known && oursKnown && ours < theirs {
		return nil, fmt.Errorf("topic %q forgets what was sent while %q still holds the letters: set its retention.ms to -1", topic, r.Topic)
	}
	return sent, r.read(ctx, topic, func(m evenkeel.Message) error {
		if err := sent.apply(m.Value); err != nil {
			return fmt.Errorf("topic %q offset %d: %w", topic, m.Offset, err)
		}
		return nil
	})
}

// createLedger gives the ledger as many copies as the letters have.
func (r *redrive) createLedger(ctx context.Context) error {
	letters, err := r.control.Find(ctx, r.Topic)
	if err != nil {
		return err
	}
	topic, replicas := LedgerTopic(r.Topic), letters.Partitions[0].Replicas
	err = r.control.CreateTopic(ctx, topic, 1, int16(replicas), map[string]string{
		"cleanup.policy":                 "delete",
		"retention.ms":                   "-1",
		"retention.bytes":                "-1",
		"min.insync.replicas":            strconv.Itoa(min(replicas, 2)),
		"unclean.leader.election.enable": "false",
	})
	if err != nil {
		return fmt.Errorf("creating topic %q, which lists what was sent: %w", topic, err)
	}
	return nil
}
