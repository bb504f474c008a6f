package skew

import (
	"context"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Unseen returns those of the keys that a quick sample of a topic lacks, and the sample's size.
func Unseen(ctx context.Context, client *kgo.Client, topic string, keys []string) (unseen []string, sampled int, err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
	defer cancel()
	f, query := &fetcher{client: client, topic: topic}, Query{Topic: topic, Window: time.Hour, WidenIfEmpty: true, Sample: 50_000}
	where, err := locate(ctx, f, query)
	if err != nil {
		return nil, 0, err
	}
	s, err := takeSample(ctx, f, where.windows, query, time.Second)
	if err != nil {
		return nil, 0, err
	}
	seen := map[string]bool{}
	for _, record := range s.records {
		if record.key != nil {
			seen[string(record.key)] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return seen[key] }), len(s.records), nil
}
