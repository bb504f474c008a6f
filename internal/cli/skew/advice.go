package skew

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/shell"
	"github.com/evenkeel/evenkeel/internal/skew"
	"github.com/evenkeel/evenkeel/route"
)

// keysInACommand is as many as someone can check by eye before releasing them.
const keysInACommand = 20

// advice is one way to even a topic out. Its steps are printable, and ready to paste.
type advice struct {
	Change skew.Change `json:"change"`
	Goal   string      `json:"goal"`
	Steps  []step      `json:"steps"`
}

type step struct {
	For  string `json:"for"`
	Text string `json:"text"`
}

// adviser writes the commands for one topic.
type adviser struct {
	*skew.Report
	cluster []string // the flags that reach it
	hash    *route.Hash
	// secretFlags is true if -X was given. It may hold a password, so it is not repeated.
	secretFlags bool
	redacted    bool
}

var goHashes = map[route.Hash]string{route.Murmur2: "Murmur2", route.CRC32: "CRC32", route.FNV1a: "FNV1a", route.JavaString: "JavaString"}

// remedies picks the predictions that are worth acting on: spreading hot keys, and the best release.
func remedies(r *skew.Report) (worthwhile []skew.WhatIf) {
	if r.Worst() <= skew.Even || len(r.WhatIf) == 0 || r.WhatIf[0].Worst() <= skew.Even || r.Topic != nil && r.Topic.Compacted {
		return nil
	}
	for _, change := range []skew.Change{skew.ChangeSpreadHot, skew.ChangeRelease} {
		// The fewest keys that make it even, or else those that come closest.
		tried := slices.DeleteFunc(slices.Clone(r.WhatIf), func(w skew.WhatIf) bool { return w.Change != change })
		best := slices.MinFunc(tried, func(a, b skew.WhatIf) int { return cmp.Compare(max(a.Worst(), skew.Even), max(b.Worst(), skew.Even)) })
		if best.Worst() <= skew.Even || best.Worst()*skew.Even < min(r.WhatIf[0].Worst(), r.Worst()) {
			worthwhile = append(worthwhile, best)
		}
	}
	return worthwhile
}

// zoneRemedy gives the prediction for producers that prefer their zone, if it saves a tenth of what crosses.
func zoneRemedy(r *skew.Report) (skew.WhatIf, bool) {
	i := slices.IndexFunc(r.WhatIf, func(w skew.WhatIf) bool { return w.Change == skew.ChangePreferZone })
	if i < 0 || r.Topic != nil && r.Topic.Compacted || *r.WhatIf[i].CrossZoneShare > 0.9**r.WhatIf[0].CrossZoneShare {
		return skew.WhatIf{}, false
	}
	return r.WhatIf[i], true
}

func (a adviser) advise() []advice {
	all := []advice{}
	for _, w := range remedies(a.Report) {
		if w.Change == skew.ChangeSpreadHot {
			all = append(all, advice{w.Change, "To spread hot keys, which gives up their order", a.producers(route.SpreadHot)})
			continue
		}
		all = append(all, advice{w.Change, "To release the " + topKeysLabel(w.Keys) + ", and keep every other key in order",
			slices.Concat(a.release(w.Released), a.producers(route.SpreadReleased))})
	}
	// A topic can be even enough, and still have a release that does nothing.
	if ignored(a.Report) != nil && !slices.ContainsFunc(all, func(a advice) bool { return a.Change == skew.ChangeRelease }) {
		all = append(all, advice{skew.ChangeRelease, "To have producers follow the releases", a.producers(route.SpreadReleased)})
	}
	if _, ok := zoneRemedy(a.Report); ok {
		all = append(all, advice{skew.ChangePreferZone, "To spread hot keys within each producer's zone, whose broker.rack goes in place of ZONE",
			a.producers(route.SpreadHot, "--prefer-rack", "-X", "client.rack=ZONE")})
	}
	for i := range all {
		if a.secretFlags {
			all[i].Goal += " (add your -X options to each command)"
		}
	}
	return all
}

// ignored gives the released keys that are still on their partitions.
func ignored(r *skew.Report) []skew.Name {
	if r.Topic == nil || r.Topic.Compacted || len(r.Topic.IgnoredReleases) == 0 {
		return nil
	}
	return r.Topic.IgnoredReleases
}

func (a adviser) topic() string {
	if a.Topic == nil {
		return "TOPIC"
	}
	return a.Topic.Name
}

func (a adviser) command(name string, words ...string) string {
	return "evenkeel " + name + " " + shell.Command(slices.Concat(a.cluster, words)...)
}

func (a adviser) release(names []skew.Name) []step {
	const label = "first"
	names = slices.DeleteFunc(slices.Clone(names), func(name skew.Name) bool { return name.Released })
	switch {
	case len(names) == 0:
		return nil
	case a.redacted:
		return []step{{label, "# The command names the keys, so it is shown only without --redact."}}
	case len(names) > keysInACommand:
		return []step{{label, fmt.Sprintf("# Pass the %d keys of what_if[].released[] in --json to: %s", len(names), a.command("keys release", "-t", a.topic(), "--"))}}
	}
	words := []string{"-t", a.topic(), "--"}
	for _, name := range names {
		if name.Truncated || strings.Contains(name.Key, "\x00") {
			return []step{{label, "# Release the keys with Releases.Release in Go: one is too long to show, or holds a zero byte."}}
		}
		words = append(words, name.Key)
	}
	return []step{{label, a.command("keys release", words...)}}
}

// producers gives each kind of producer its setting. One that hashes by itself
// must keep the topic's hash, or every key would get a second partition.
func (a adviser) producers(spread route.Spread, zoneFlags ...string) []step {
	sidecar := step{"any client", a.command("sidecar", append([]string{"--spool", "evenkeel-spool", "--spread", a.topic() + "=" + spread.String()}, zoneFlags...)...) +
		"   # then set bootstrap.servers=127.0.0.1:9093"}
	hash := a.hash
	if t := a.Topic; t != nil {
		if t.Unexplained > 1-skew.ClearShare {
			return []step{sidecar, {"note", "# No known hash places these keys, so produce or a Go producer would split them. The sidecar keeps each client's choice."}}
		}
		if hash = nil; len(t.Hashes) > 0 {
			hash = &t.Hashes[0].Hash
		}
	}
	words, fields := []string{"-t", a.topic(), "--spread", spread.String()}, "Spread: route.SpreadHot"
	var steps []step
	if spread == route.SpreadReleased {
		fields = "Spread: route.SpreadReleased, Released: releases.Released"
		steps = []step{{"Go", fmt.Sprintf("releases, err := evenkeel.OpenReleases(ctx, evenkeel.ReleasesConfig{Brokers: config.Brokers, Connection: config.Connection, Topic: %q})", a.topic())}}
	}
	if hash != nil {
		words, fields = append(words, "--hash", hash.String()), "Hash: route."+goHashes[*hash]+", "+fields
	}
	if len(zoneFlags) > 0 {
		words, steps = append(words, zoneFlags...), []step{{"Go", `config.Rack, config.PreferRack = "ZONE", true`}}
	}
	return slices.Concat([]step{{"produce", a.command("produce", words...)}}, steps, []step{{"Go", "config.Routing = route.Config{" + fields + "}"}, sidecar})
}

func sayIgnored(r *skew.Report) string {
	names := ignored(r)
	if names == nil {
		return ""
	}
	subject := "Key " + term.KeyLabel(names[0].Key) + " is released, but its"
	if len(names) > 1 {
		subject = fmt.Sprintf("Key %s and %d more are released, but their", term.KeyLabel(names[0].Key), len(names)-1)
	}
	return subject + " latest records were not spread. Unless the release is newer than they are, the producers ignore it: " +
		"evenkeel's need --spread released, and any other client needs the sidecar."
}
