package skew

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/skew"
	"github.com/evenkeel/evenkeel/route"
)

// skewVerdict says in plain words what a report means, the main point first.
func skewVerdict(r *skew.Report) []string {
	if placedRecords(r) == 0 {
		if r.Unkeyed > 0 {
			return []string{"No record has a key."}
		}
		return []string{"There are no records."}
	}
	var sentences []string
	for _, say := range []func(*skew.Report) string{sayBalance, sayBytes, sayCeiling, sayRemedy, sayHashes, saySplit, sayLag} {
		if sentence := say(r); sentence != "" {
			sentences = append(sentences, sentence)
		}
	}
	return sentences
}

func placedRecords(r *skew.Report) (records int64) {
	for _, p := range r.Partitions {
		records += p.Records
	}
	return records
}

func partitionWithMost(r *skew.Report, of func(skew.Partition) int64) skew.Partition {
	return slices.MaxFunc(r.Partitions, func(a, b skew.Partition) int { return cmp.Compare(of(a), of(b)) })
}

func partitionRecords(p skew.Partition) int64 { return p.Records }
func partitionBytes(p skew.Partition) int64   { return p.Bytes }

func partitionLag(p skew.Partition) int64 {
	if p.Lag == nil {
		return 0
	}
	return *p.Lag
}

func sayBalance(r *skew.Report) string {
	busiest := partitionWithMost(r, partitionRecords)
	switch {
	case len(r.Partitions) == 1:
		return "There is one partition, which takes everything."
	case r.Imbalance <= skew.Even:
		return fmt.Sprintf("Even: the busiest partition has %.2f times the mean number of records.", r.Imbalance)
	}
	sentence := fmt.Sprintf("Uneven: partition %d has %.2f times the mean number of records.", busiest.Partition, r.Imbalance)
	if len(busiest.TopKeys) == 0 {
		return sentence + " None of those seen has a key."
	}
	top := busiest.TopKeys[0]
	return sentence + fmt.Sprintf(" Its busiest key, %s, is %s of them.", term.KeyLabel(top.Key), shareOf(top.Records, busiest.Records))
}

func sayBytes(r *skew.Report) string {
	if r.ByteImbalance <= skew.Even*r.Imbalance {
		return ""
	}
	heaviest := partitionWithMost(r, partitionBytes)
	sentence := fmt.Sprintf("By bytes it is worse: partition %d has %.2f times the mean.", heaviest.Partition, r.ByteImbalance)
	if key := r.HeaviestKey; key != nil && slices.Equal(key.Partitions, []int32{heaviest.Partition}) {
		sentence += fmt.Sprintf(" Key %s is %s of its bytes.", term.KeyLabel(key.Key), shareOf(key.Bytes, heaviest.Bytes))
	}
	return sentence
}

// sayCeiling speaks when the top key sets the limit at a partition count that was tried.
func sayCeiling(r *skew.Report) string {
	if len(r.TopKeys) == 0 || r.TopKeys[0].Moved > r.TopKeys[0].Records/2 {
		return ""
	}
	top := r.TopKeys[0]
	useful := float64(r.Records+r.Unkeyed) / float64(top.Records)
	most := slices.MaxFunc(r.WhatIf, func(a, b skew.WhatIf) int { return a.Partitions - b.Partitions }).Partitions
	fact := fmt.Sprintf("Key %s is %s of all records", term.KeyLabel(top.Key), shareOf(top.Records, r.Records+r.Unkeyed))
	switch {
	case useful <= float64(len(r.Partitions)):
		return fmt.Sprintf("%s, so more partitions cannot even this out: while it is pinned, any number of them does the work of %.1f at most.", fact, useful)
	case useful < float64(most):
		return fmt.Sprintf("%s, so while it is pinned, any number of partitions does the work of %.0f at most.", fact, useful)
	}
	return ""
}

func sayRemedy(r *skew.Report) string {
	if r.Imbalance <= skew.Even || len(r.WhatIf) == 0 {
		return ""
	}
	if now := r.WhatIf[0]; now.Imbalance <= skew.Even {
		return fmt.Sprintf("Placing keys by %s and spreading keyless records would give %.2f, with every key in order.", r.Hash, now.Imbalance)
	}
	helps := func(w skew.WhatIf) bool {
		return w.Imbalance <= skew.Even || w.Imbalance*skew.Even < r.WhatIf[0].Imbalance
	}
	var remedies []string
	if hot := r.WhatIf[len(r.WhatIf)-1]; helps(hot) {
		remedies = append(remedies, fmt.Sprintf("Spreading hot keys (produce --spread hot) would give %.2f; %s would give up order.",
			hot.Imbalance, term.Count(hot.Keys, "key")))
	}
	// The fewest keys that make it even, or else those that come closest.
	releases := slices.DeleteFunc(slices.Clone(r.WhatIf), func(w skew.WhatIf) bool { return w.Change != skew.ChangeRelease })
	best := slices.MinFunc(releases, func(a, b skew.WhatIf) int {
		return cmp.Compare(max(a.Imbalance, skew.Even), max(b.Imbalance, skew.Even))
	})
	if helps(best) {
		remedies = append(remedies, fmt.Sprintf("Releasing the %s would give %.2f.", topKeysLabel(best.Keys), best.Imbalance))
	}
	return strings.Join(remedies, " ")
}

var hashUsers = map[route.Hash]string{
	route.Murmur2:    "Java, franz-go",
	route.CRC32:      "librdkafka, kcat",
	route.FNV1a:      "sarama",
	route.JavaString: "String.hashCode",
}

func sayHashes(r *skew.Report) string {
	t := r.Topic
	if t == nil || len(r.Partitions) == 1 || len(t.Hashes) == 0 && t.Unexplained == 0 {
		return ""
	}
	if len(t.Hashes) == 0 {
		return "No known hash can be shown to place these keys: there are too few of them, or the producers choose partitions in another way."
	}
	var uses []string
	for _, use := range t.Hashes {
		text := fmt.Sprintf("%s (%s)", use.Hash, hashUsers[use.Hash])
		if int(use.Partitions) < len(r.Partitions) {
			text += fmt.Sprintf(" over %d partitions, as before the topic grew,", use.Partitions)
		}
		if use.Share < 1 {
			text += " for " + shareText(use.Share) + " of the pinned records"
		}
		uses = append(uses, strings.TrimSuffix(text, ","))
	}
	sentence := "The producers hash with " + strings.Join(uses, ", and with ") + "."
	if !t.Hashes[0].Certain {
		sentence += " With so few keys, that fit may be chance."
	}
	if t.Unexplained > 0 {
		sentence += fmt.Sprintf(" The other %s fit no hash that can be named.", shareText(t.Unexplained))
	}
	return sentence
}

func saySplit(r *skew.Report) string {
	if r.Topic == nil || r.Topic.Split == 0 {
		return ""
	}
	sentence := fmt.Sprintf("Order is broken for %s, whose records are split over several partitions.", term.Count(r.Topic.Split, "key"))
	if hashes := r.Topic.Hashes; slices.ContainsFunc(hashes, func(use skew.HashUse) bool { return use.Hash != hashes[0].Hash }) {
		sentence += " Give every producer the same hash."
	}
	return sentence
}

func sayLag(r *skew.Report) string {
	if r.Topic == nil || r.Topic.Group == "" {
		return ""
	}
	var total, uncommitted int64
	for _, p := range r.Partitions {
		if total += partitionLag(p); p.Lag == nil && p.Records > 0 {
			uncommitted++
		}
	}
	sentence := fmt.Sprintf("Group %s has no lag.", term.Printable(r.Topic.Group))
	if worst := partitionWithMost(r, partitionLag); total > 0 {
		sentence = fmt.Sprintf("Group %s has a lag of %s, %s of it on partition %d.",
			term.Printable(r.Topic.Group), humanize.Comma(total), shareOf(*worst.Lag, total), worst.Partition)
	}
	if uncommitted > 0 {
		sentence += fmt.Sprintf(" That leaves out %s with records and no commit.", term.Count(uncommitted, "partition"))
	}
	return sentence
}

func topKeysLabel(n int) string {
	if n == 1 {
		return "top key"
	}
	return fmt.Sprintf("top %d keys", n)
}
