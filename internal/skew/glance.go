package skew

import (
	"bytes"
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/route"
)

// A glance reads the newest records of a few partitions. Its cost does not
// grow with the topic, and a sick broker costs it glanceTime at most.
const (
	glanceTime       = 2 * time.Second // Signing in twice takes some twenty round trips.
	glanceBrokers    = 3
	glancePartitions = 6
	glanceRecords    = 200 // of each partition
	glanceBytes      = 64 << 10
)

// ClearShare of a topic's keys must lie where a hash puts them, for it to count as the topic's own.
const ClearShare = 0.9

// OtherHash reports whether a topic's newest keys were clearly placed by a hash
// other than ours. It is false for whatever cannot be seen in time: an outage
// or a missing permission must not keep a producer from starting.
func OtherHash(ctx context.Context, control *cluster.Control, topic string, ours route.Hash) (route.Hash, bool) {
	ctx, cancel := context.WithTimeout(ctx, glanceTime)
	defer cancel()
	metadata, err := control.Metadata(ctx, topic)
	partitions := int32(len(metadata.Topics[topic].Partitions))
	if err != nil || partitions < 2 || !mayRead(ctx, control, topic) {
		return ours, false
	}
	led := map[string][]int32{}
	for p, partition := range metadata.Topics[topic].Partitions {
		if address, up := metadata.Brokers[partition.Leader]; up {
			led[address] = append(led[address], int32(p))
		}
	}
	leaders := slices.Sorted(maps.Keys(led))[:min(len(led), glanceBrokers)]
	seen := make([][]sighting, len(leaders))
	var reading sync.WaitGroup
	for i, leader := range leaders {
		fetch := cluster.Fetch{Topic: topic, TopicID: metadata.Topics[topic].ID, Uncommitted: true}
		reading.Go(func() { seen[i] = glanceAt(ctx, control, leader, fetch, led[leader], glancePartitions/len(leaders)) })
	}
	reading.Wait()
	return clearlyOther(slices.Concat(seen...), partitions, ours)
}

// mayRead asks first, because a broker writes each refused fetch to its audit log.
func mayRead(ctx context.Context, control *cluster.Control, topic string) bool {
	response, err := control.Ask(ctx, func() kmsg.Request {
		request := kmsg.NewPtrMetadataRequest()
		request.Topics, request.IncludeTopicAuthorizedOperations = []kmsg.MetadataRequestTopic{{Topic: &topic}}, true
		return request
	})
	return err == nil && slices.ContainsFunc(response.(*kmsg.MetadataResponse).Topics, func(t kmsg.MetadataResponseTopic) bool {
		const notSaid = math.MinInt32
		return t.AuthorizedOperations == notSaid || t.AuthorizedOperations&(1<<kmsg.ACLOperationRead) != 0
	})
}

// glanceAt reads the first few of a leader's partitions that hold records.
func glanceAt(ctx context.Context, control *cluster.Control, leader string, fetch cluster.Fetch, partitions []int32, most int) (sightings []sighting) {
	starts, startErr := control.Offsets(ctx, leader, fetch.Topic, partitions, cluster.Start)
	ends, endErr := control.Offsets(ctx, leader, fetch.Topic, partitions, cluster.End)
	if startErr != nil || endErr != nil {
		return nil
	}
	partitions = slices.DeleteFunc(partitions, func(p int32) bool { return starts[p].Err != nil || ends[p].At <= starts[p].At })
	for _, p := range partitions[:min(len(partitions), most)] {
		// Each has a request of its own, since only the first batch of a response may be over the limit.
		from := max(starts[p].At, ends[p].At-glanceRecords)
		fetch.Parts = []cluster.FetchPart{{Partition: p, Offset: from, MaxBytes: glanceBytes, LeaderEpoch: cluster.AnyEpoch}}
		fetched, err := fetch.One(ctx, control.Broker(leader))
		if err != nil {
			break
		}
		known := map[string]bool{}
		for _, record := range fetched.Records {
			if len(record.Key) > 0 && !known[string(record.Key)] && !wasMoved(record) {
				known[string(record.Key)] = true
				sightings = append(sightings, sighting{bytes.Clone(record.Key), p, 1})
			}
		}
	}
	return sightings
}

// clearlyOther is false for a topic whose producers already disagree, or choose partitions in their own way.
func clearlyOther(sightings []sighting, partitions int32, ours route.Hash) (route.Hash, bool) {
	if float64(HashUse{Hash: ours, Partitions: partitions}.misses(sightings)) <= (1-ClearShare)*float64(len(sightings)) {
		return ours, false
	}
	uses, _ := identifyHashes(sightings, partitions)
	shares := map[route.Hash]float64{} // A topic that has grown has a hash at two counts.
	for _, use := range uses {
		if shares[use.Hash] += use.Share; use.Certain && use.Hash != ours && shares[use.Hash] >= ClearShare {
			return use.Hash, true
		}
	}
	return ours, false
}
