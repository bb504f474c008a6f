package delivery

import (
	"context"
	"fmt"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/skew"
	"github.com/evenkeel/evenkeel/route"
)

// CheckHash refuses to place keys by the default hash in a topic that clearly uses another.
func CheckHash(ctx context.Context, config evenkeel.ProducerConfig, topic string) error {
	control := cluster.NewControl(cluster.Connection(config.Connection), config.Brokers)
	defer control.Close()
	ours := config.Routing.Hash
	if theirs, clear := skew.OtherHash(ctx, control, topic, ours); clear {
		return fmt.Errorf("the keys in topic %q were placed by %v, and the default, %v, would split them over two partitions and break their order.\n"+
			"Add --hash %[2]v to keep them where they are, or --hash %[3]v to change the hash on purpose", topic, theirs, ours)
	}
	return nil
}

// checkHashOnce looks at a topic when the first record that needs its hash comes.
func (d *Delivery) checkHashOnce(record *evenkeel.Record) error {
	if record.Key == nil || record.Partition != (evenkeel.Target{}) {
		return nil
	}
	d.hashSettled = true
	routing := d.config.Routing
	if d.hashChecked[record.Topic] || d.cmd.Flags().Changed("hash") || routing.Strategy != route.ByKey {
		return nil
	}
	d.hashChecked[record.Topic] = true
	return CheckHash(d.cmd.Context(), d.config, record.Topic)
}
