package replay

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

// forever is the retention of a topic that deletes nothing for its age.
const forever = time.Duration(math.MaxInt64)

// retention returns how long a topic keeps a record, counted from the record's
// own time. It is unknown to a client that may not read the topic's settings.
func retention(ctx context.Context, admin *kadm.Client, topic string) (kept time.Duration, known bool) {
	described, err := admin.DescribeTopicConfigs(ctx, topic)
	if err != nil || len(described) != 1 || described[0].Err != nil {
		return 0, false
	}
	settings := map[string]string{}
	for _, setting := range described[0].Configs {
		settings[setting.Key] = setting.MaybeValue()
	}
	millis, err := strconv.ParseInt(settings["retention.ms"], 10, 64)
	if millis < 0 || millis > forever.Milliseconds() || !strings.Contains(settings["cleanup.policy"], "delete") {
		return forever, true
	}
	return time.Duration(millis) * time.Millisecond, err == nil
}

// Ages notes the oldest time that was sent to each topic.
type Ages map[string]time.Time

// Add notes a record's time. Zero stands for now, and a negative one for none.
func (a Ages) Add(topic string, at time.Time) {
	if oldest, seen := a[topic]; at.UnixMilli() >= 0 && (!seen || at.Before(oldest)) {
		a[topic] = at
	}
}

// Warnings names the topics that may delete such records before anyone reads them.
func (a Ages) Warnings(ctx context.Context, admin *kadm.Client) (warnings []string) {
	for _, topic := range slices.Sorted(maps.Keys(a)) {
		kept, known := retention(ctx, admin, topic)
		if known && kept != forever && time.Since(a[topic]) > kept {
			warnings = append(warnings, fmt.Sprintf("topic %q keeps records for %v, and these go back to %s, so Kafka may delete them within minutes; --new-time gives them the time of sending",
				topic, kept, a[topic].UTC().Format(time.RFC3339)))
		}
	}
	return warnings
}
