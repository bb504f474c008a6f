package delivery

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
)

// recallAfter is how long we wait for a silent cluster before we go by what a spool remembers.
const recallAfter = 2 * time.Second

// topicSpools is what the default spools have to do with one topic.
//
// They are BASE/HASH/N. The hash is of the cluster and topic that the first run
// was for, and runs at the same time get a number each.
type topicSpools struct {
	root string   // BASE/HASH
	left []string // They hold records of earlier runs, and come in the order to send them.

	// If no broker answered, these are the spool that saw the topic last, and its memory.
	remembering string
	known       spool.Known
}

// stateDir holds the default spools, and the places of followed files.
func stateDir() (string, error) {
	state := cmp.Or(os.Getenv("XDG_STATE_HOME"), os.Getenv("LocalAppData"))
	if state == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", err
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "evenkeel"), nil
}

// findSpools asks the cluster only if this run needs a default spool or another has made one.
func (d *Delivery) findSpools(topic string, needed bool) (spools topicSpools, err error) {
	state, err := stateDir()
	base := filepath.Join(state, "spool")
	if err != nil && needed {
		return spools, adviseSpoolFlags(err)
	}
	var dirs []string
	if err == nil {
		names, _ := fs.Glob(os.DirFS(base), "*/*") // Only a bad pattern fails.
		for _, name := range names {
			dirs = append(dirs, filepath.Join(base, name))
		}
	}
	if len(dirs) == 0 && !needed {
		return spools, nil
	}
	if own := d.config.SpoolDir; own != "" {
		dirs = append(slices.DeleteFunc(dirs, func(dir string) bool { return sameDir(dir, own) }), own)
	}
	clusterID, topicID, err := d.identify(topic, dirs, &spools)
	if err != nil {
		return spools, err
	}
	identity := sha256.Sum256(fmt.Appendf(nil, "%q %q %x", clusterID, topic, topicID))
	spools.root = filepath.Join(base, fmt.Sprintf("%x", identity[:8]))
	d.destination = cmp.Or(d.destination, filepath.Base(spools.root))
	for _, dir := range dirs {
		// A spool can come to hold other topics, and one in version 1 remembers nothing.
		known, _ := spool.Recall(nil, dir)
		_, remembers := known.Topics[topic]
		if (filepath.Dir(dir) == spools.root || dir == d.config.SpoolDir || remembers && known.Cluster == clusterID) && spool.Abandoned(dir) {
			spools.left = append(spools.left, dir)
		}
	}
	sortByLastRecord(spools.left)
	return spools, nil
}

func sameDir(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// identify asks the cluster or, if no broker answers, the spool that saw the topic last at these addresses.
func (d *Delivery) identify(topic string, dirs []string, spools *topicSpools) (clusterID string, topicID [16]byte, err error) {
	ctx, control := d.cmd.Context(), cluster.NewControl(cluster.Connection(d.config.Connection), d.config.Brokers)
	defer control.Close()
	if dir, known := lastToSee(topic, d.config.Brokers, dirs); dir != "" {
		attempt, cancel := context.WithTimeout(ctx, recallAfter)
		defer cancel()
		found, err := control.Describe(attempt, topic)
		if err == nil {
			return found.ClusterID, found.ID, nil
		} else if found.Brokers == nil && ctx.Err() == nil && cluster.IsOutage(err) {
			spools.remembering, spools.known = dir, known
			return known.Cluster, known.Topics[topic].ID, nil
		}
	}
	found, err := control.Find(ctx, topic)
	return found.ClusterID, found.ID, err
}

func lastToSee(topic string, brokers, dirs []string) (last string, memory spool.Known) {
	var latest time.Time
	for _, dir := range dirs {
		known, _ := spool.Recall(nil, dir)
		_, remembers := known.Topics[topic]
		sharesSeed := slices.ContainsFunc(known.Seeds, func(seed string) bool { return slices.Contains(brokers, seed) })
		if at := spool.RememberedAt(dir); remembers && sharesSeed && at.After(latest) {
			latest, last, memory = at, dir, known
		}
	}
	return last, memory
}

// sortByLastRecord puts a run that ended before another began in front of it.
// The first records would not tell, since a run adds to the spool that it finds.
func sortByLastRecord(dirs []string) {
	if len(dirs) < 2 {
		return
	}
	last := map[string]int64{}
	for _, dir := range dirs {
		if s, err := spool.Read(nil, dir); err == nil { // Its producer reports an error.
			for _, q := range s.Queues {
				last[dir] = max(last[dir], q.Newest.UnixMilli())
			}
		}
	}
	slices.SortStableFunc(dirs, func(a, b string) int { return cmp.Compare(last[a], last[b]) })
}

// numbered is the nth default spool of the topic.
func (s topicSpools) numbered(n int) string { return filepath.Join(s.root, strconv.Itoa(n)) }

// lendMemory lets a run start during an outage in a spool that has not seen the topic itself.
func (s topicSpools) lendMemory(dir string, limit int64) error {
	if _, remembers := spool.Recall(nil, dir); remembers || s.remembering == "" {
		return nil
	}
	opened, err := spool.Open(nil, dir, limit)
	if err != nil {
		return err
	}
	if err = opened.Bind(s.known.Cluster); err == nil {
		err = opened.Remember(s.known)
	}
	return errors.Join(err, opened.Close())
}

func adviseSpoolFlags(err error) error {
	return fmt.Errorf("%w\nName a directory with --spool, or do without one with --on-stall wait", err)
}
