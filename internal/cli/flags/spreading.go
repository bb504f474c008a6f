package flags

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/netip"
	"slices"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/route"
)

// Steering are the flags that bear on spreading for all of a producer's topics.
type Steering struct {
	followLag  string
	preferRack bool
	rehearse   bool
}

func (f *Steering) Register(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringVar(&f.followLag, "follow-lag", "", "spread so that this consumer `group` waits equally long on each partition")
	set.BoolVar(&f.preferRack, "prefer-rack", false, "send free records to leaders in the zone that -X client.rack names, while the topic stays even")
	set.BoolVar(&f.rehearse, "rehearse", false, "move no key, and report what --spread would have done")
}

// Apply goes after the config's routing is set.
func (f *Steering) Apply(config *evenkeel.ProducerConfig) error {
	config.FollowLag, config.PreferRack = f.followLag, config.PreferRack || f.preferRack
	moves := false
	rehearse := func(routing route.Config) route.Config {
		moves = moves || routing.MovesKeys()
		routing.Rehearse = f.rehearse && routing.MovesKeys()
		return routing
	}
	config.Routing = rehearse(config.Routing)
	for topic, routing := range config.TopicRouting {
		config.TopicRouting[topic] = rehearse(routing)
	}
	var problems term.Problems
	strategy := config.Routing.Strategy
	problems.Require(moves || !f.rehearse, "--rehearse needs a --spread that moves keys, such as hot")
	problems.Require(!config.PreferRack || config.Rack != "", "--prefer-rack needs -X client.rack=ZONE to say which zone this is")
	problems.Require(f.followLag == "" || strategy == route.ByKey, "--follow-lag steers spreading, which --strategy %v does not use", strategy)
	problems.Require(!config.PreferRack || strategy == route.ByKey, "--prefer-rack steers spreading, which --strategy %v does not use", strategy)
	return errors.Join(problems...)
}

// mostRehearsedKeys is how many keys a rehearsal prints for a topic.
const mostRehearsedKeys = 20

// Rehearsals returns the lines that tell what --rehearse has found, if it was given.
func Rehearsals(producer *evenkeel.Producer) (lines []string) {
	reports := producer.Spreading()
	for _, topic := range slices.Sorted(maps.Keys(reports)) {
		r := reports[topic]
		if !r.Rehearsal || r.Records == 0 {
			continue
		}
		lines = append(lines, fmt.Sprintf(
			"Rehearsal on %s: spreading would free %s (%.1f%%), and take the imbalance from %.2f to %.2f in records and from %.2f to %.2f in bytes.",
			term.Printable(topic), term.Count(r.Moved, "keyed record"), 100*float64(r.Moved)/float64(r.Records),
			r.Actual.Records, r.Rehearsed.Records, r.Actual.Bytes, r.Rehearsed.Bytes))
		for _, key := range r.Keys[:min(len(r.Keys), mostRehearsedKeys)] {
			measure := "records"
			if key.ByBytes {
				measure = "bytes"
			}
			lines = append(lines, fmt.Sprintf("  %5.1f%% of records, %5.1f%% of bytes, overloads partition %d in %s: %s",
				100*key.RecordShare, 100*key.ByteShare, key.Home, measure, term.Printable(key.Key)))
		}
		if more := len(r.Keys) - mostRehearsedKeys; more > 0 {
			lines = append(lines, "  and "+term.Count(more, "smaller key"))
		}
	}
	return lines
}

// spreadingPage answers only this machine, since keys are users' data and a metrics port has no password.
func spreadingPage(producer *evenkeel.Producer) http.HandlerFunc {
	return func(w http.ResponseWriter, request *http.Request) {
		if peer, err := netip.ParseAddrPort(request.RemoteAddr); err != nil || !peer.Addr().IsLoopback() {
			http.Error(w, "this page names keys, so it is served only over loopback", http.StatusForbidden)
			return
		}
		reports := producer.Spreading()
		for _, report := range reports {
			for i, key := range report.Keys {
				report.Keys[i].Key = term.Printable(key.Key) // JSON cannot hold bytes that are not UTF-8
			}
		}
		w.Header().Set("Content-Type", "application/json")
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(reports) // the client has gone
	}
}
