package delivery

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/producer/spool"
)

// openWithDefaultSpool gives the producer a numbered directory that belongs to
// this topic of this cluster. It prefers one that an earlier run left records
// in, since those must go before ours. Runs at the same time get one each.
func (d *Delivery) openWithDefaultSpool(config evenkeel.ProducerConfig, topic string) error {
	root, err := d.defaultSpoolRoot(config, topic)
	if err != nil {
		return err
	}
	left := spool.Abandoned(root)
	for fresh := 1; ; {
		if len(left) > 0 {
			config.SpoolDir, left = left[0], left[1:]
		} else {
			config.SpoolDir = filepath.Join(root, strconv.Itoa(fresh))
			fresh++
		}
		if err = d.Open(config); !errors.Is(err, evenkeel.ErrSpoolInUse) {
			break
		}
	}
	if errors.As(err, new(*os.PathError)) {
		return adviseSpoolFlags(err)
	}
	for _, dir := range left {
		config.Logger.Warn("another run left records, which `evenkeel spool drain` sends", "spool", dir)
	}
	return err
}

func (d *Delivery) defaultSpoolRoot(config evenkeel.ProducerConfig, topic string) (string, error) {
	state := cmp.Or(os.Getenv("XDG_STATE_HOME"), os.Getenv("LocalAppData"))
	if state == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", adviseSpoolFlags(err)
		}
		state = filepath.Join(home, ".local", "state")
	}
	control := cluster.NewControl(cluster.Connection(config.Connection), config.Brokers)
	defer control.Close()
	found, err := control.Find(d.cmd.Context(), topic)
	if err != nil {
		return "", err
	}
	identity := sha256.Sum256(fmt.Appendf(nil, "%q %q %x", found.ClusterID, topic, found.ID))
	return filepath.Join(state, "evenkeel", "spool", fmt.Sprintf("%x", identity[:8])), nil
}

func adviseSpoolFlags(err error) error {
	return fmt.Errorf("%w\nName a directory with --spool, or do without one with --on-stall wait", err)
}
