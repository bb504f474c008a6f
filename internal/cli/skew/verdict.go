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
		return slices.DeleteFunc([]string{"There are no records.", sayLeftOut(r), sayLost(r)}, func(s string) bool { return s == "" })
	}
	var sentences []string
	for _, say := range []func(*skew.Report) string{sayLeftOut, sayBalance, sayBytes, sayCeiling, sayIgnored, sayRemedy, sayZones, sayHashes, saySplit, sayLag, sayLost} {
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
	case r.Worst() <= skew.Even:
		return fmt.Sprintf("Even: no partition has more than %.2f times the mean in records, or %.2f in bytes.", r.Imbalance, r.ByteImbalance)
	case r.Imbalance <= skew.Even:
		return fmt.Sprintf("Uneven in bytes, though even in records (%.2f): %s", r.Imbalance, heaviestPartition(r))
	}
	sentence := fmt.Sprintf("Uneven: partition %d has %.2f times the mean number of records.", busiest.Partition, r.Imbalance)
	if len(busiest.TopKeys) == 0 {
		return sentence + " None of those seen has a key."
	}
	top := busiest.TopKeys[0]
	return sentence + fmt.Sprintf(" Its busiest key, %s, is %s of them.", term.KeyLabel(top.Key), shareOf(top.Records, busiest.Records))
}

func sayBytes(r *skew.Report) string {
	if r.Imbalance <= skew.Even || r.ByteImbalance <= skew.Even*r.Imbalance {
		return ""
	}
	return "By bytes it is worse: " + heaviestPartition(r)
}

func heaviestPartition(r *skew.Report) string {
	heaviest := partitionWithMost(r, partitionBytes)
	sentence := fmt.Sprintf("partition %d has %.2f times the mean.", heaviest.Partition, r.ByteImbalance)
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
	switch {
	case r.Worst() <= skew.Even || len(r.WhatIf) == 0:
		return ""
	case r.Topic != nil && r.Topic.Compacted:
		return "The topic is compacted, so no key may be spread: each must stay on one partition."
	case r.WhatIf[0].Worst() <= skew.Even:
		sentence := fmt.Sprintf("Placing keys by %s and spreading keyless records would give %s, with every key in order.", r.Hash, bothImbalances(r.WhatIf[0]))
		if r.Topic != nil && r.Topic.Unexplained > 0 {
			sentence += " The switch itself would break the order of the keys that it moves, once."
		}
		return sentence
	}
	var sentences []string
	for _, w := range remedies(r) {
		switch {
		case w.Change == skew.ChangeSpreadHot:
			sentences = append(sentences, fmt.Sprintf("Spreading hot keys would give %s; %s would give up order.", bothImbalances(w), term.Count(w.Keys, "key")))
		case slices.ContainsFunc(w.Released, func(name skew.Name) bool { return !name.Released }):
			sentences = append(sentences, fmt.Sprintf("Releasing the %s would give %s.", topKeysLabel(w.Keys), bothImbalances(w)))
		default:
			sentences = append(sentences, fmt.Sprintf("Following the release of the %s would give %s.", topKeysLabel(w.Keys), bothImbalances(w)))
		}
	}
	return strings.Join(sentences, " ")
}

func bothImbalances(w skew.WhatIf) string {
	return fmt.Sprintf("%.2f in records and %.2f in bytes", w.Imbalance, w.ByteImbalance)
}

func sayZones(r *skew.Report) string {
	zoned, ok := zoneRemedy(r)
	if !ok {
		return ""
	}
	return fmt.Sprintf("If producers that spread hot keys also preferred their own zone, %s of the bytes would cross zones in place of %s, at %s.",
		shareText(*zoned.CrossZoneShare), shareText(*r.WhatIf[0].CrossZoneShare), bothImbalances(zoned))
}

func sayLeftOut(r *skew.Report) string {
	var partitions []int32
	var records int64
	for _, p := range r.Partitions {
		if records += p.LeftOut; p.LeftOut > 0 {
			partitions = append(partitions, p.Partition)
		}
	}
	if records == 0 {
		return ""
	}
	where := fmt.Sprint("partition ", partitions[0])
	if len(partitions) > 1 {
		where = fmt.Sprintf("%s and %d more", where, len(partitions)-1)
	}
	return fmt.Sprintf("This leaves out %s on %s, with timestamps from before the window. They may have been written lately all the same: --window 0 counts them.",
		term.Count(records, "record"), where)
}

func sayLost(r *skew.Report) string {
	var lost int64
	for _, p := range r.Partitions {
		lost += p.Lost
	}
	if lost == 0 {
		return ""
	}
	return fmt.Sprintf("Group %s has lost %s, deleted before it had committed them.", term.Printable(r.Topic.Group), term.Count(lost, "record"))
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
