package sidecar

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// api is a kind of request that we advertise.
type api struct {
	key                           kmsg.Key
	oldest, newest, firstFlexible int16
}

const neverFlexible = 1<<15 - 1

// apis lists more than we serve, because librdkafka infers features from it.
// It needs Fetch 4 for the current record format, Fetch 10 for zstd,
// FindCoordinator for lz4 and, in old releases, Produce 0 for any codec.
// From Produce 13 on, clients would need topic ids.
var apis = []api{
	{kmsg.Produce, 0, 9, 9},
	{kmsg.Fetch, 4, 10, neverFlexible},
	{kmsg.ListOffsets, 1, 5, neverFlexible},
	{kmsg.Metadata, 0, 12, 9},
	{kmsg.FindCoordinator, 0, 2, neverFlexible},
	{kmsg.SASLHandshake, 0, 1, neverFlexible},
	{kmsg.ApiVersions, 0, 3, 3},
	{kmsg.InitProducerID, 0, 4, 2},
	{kmsg.SASLAuthenticate, 0, 1, neverFlexible},
}

// request is a request's header, and a decoder that stands at its body.
type request struct {
	key         kmsg.Key
	version     int16
	correlation int32
	body        decoder
}

// handle acts on a request, and keeps none of its bytes. It may return both a
// reply and an error, which ends the connection after that reply.
func (c *conn) handle(frame []byte) (*reply, error) {
	d := decoder{Reader: kbin.Reader{Src: frame}}
	r := request{key: kmsg.Key(d.Int16()), version: d.Int16(), correlation: d.Int32()}
	if id := d.text(); c.clientID == "" {
		c.clientID = string(id[:min(len(id), 100)])
	}
	at := slices.IndexFunc(apis, func(a api) bool { return a.key == r.key && a.oldest <= r.version && r.version <= a.newest })
	switch {
	case !d.Ok():
		return nil, &offence{badRequest, errCutShort}
	case at < 0 && r.key == kmsg.ApiVersions:
		r.version = 0 // the only version that a newer client is sure to read
		return c.respond(r, apiVersions(kerr.UnsupportedVersion.Code))
	case at < 0:
		return nil, &offence{notForUs, fmt.Errorf("it sent %s, version %d", r.key.Name(), r.version)}
	}
	d.flexible = r.version >= apis[at].firstFlexible
	d.skipTags()
	r.body = d
	return c.dispatch(r)
}

func (c *conn) dispatch(r request) (*reply, error) {
	switch r.key {
	case kmsg.ApiVersions:
		c.namedItself = r.version >= 3
		return c.respond(r, apiVersions(0))
	case kmsg.SASLHandshake:
		return c.chooseMechanism(r)
	case kmsg.SASLAuthenticate:
		return c.authenticate(r)
	}
	if !c.signedIn.Load() {
		return nil, &offence{failedSignIn, fmt.Errorf("it sent %s first: it needs SASL with SCRAM", r.key.Name())}
	}
	switch r.key {
	case kmsg.Produce:
		return c.produce(r)
	case kmsg.Metadata:
		return c.metadata(r)
	case kmsg.InitProducerID:
		return c.initProducerID(r)
	case kmsg.FindCoordinator:
		return c.refuseCoordinator(r)
	default:
		return c.refuseReading(r)
	}
}

// respond makes a reply that need not wait for anything.
func (c *conn) respond(r request, response kmsg.Response) (*reply, error) {
	encoded := appendResponse(nil, r.correlation, r.version, response)
	if err := c.server.memory.replies.take(c.ctx, cap(encoded)); err != nil {
		return nil, err
	}
	return &reply{encoded: encoded, budget: c.server.memory.replies, weight: cap(encoded)}, nil
}

// respondLarge is respond for a response that takes about weight bytes to build.
func (c *conn) respondLarge(r request, weight int, build func() (kmsg.Response, error)) (*reply, error) {
	if err := c.server.memory.listings.take(c.ctx, weight); err != nil {
		return nil, err
	}
	response, err := build()
	if err != nil {
		c.server.memory.listings.give(weight)
		return nil, err
	}
	return &reply{encoded: appendResponse(nil, r.correlation, r.version, response), budget: c.server.memory.listings, weight: weight}, nil
}

func appendResponse(out []byte, correlation int32, version int16, response kmsg.Response) []byte {
	start := len(out)
	out = kbin.AppendInt32(kbin.AppendInt32(out, 0), correlation)
	if response.SetVersion(version); response.IsFlexible() && response.Key() != kmsg.ApiVersions.Int16() {
		out = append(out, 0) // the header has no tags
	}
	out = response.AppendTo(out)
	binary.BigEndian.PutUint32(out[start:], uint32(len(out)-start-4))
	return out
}

func apiVersions(code int16) kmsg.Response {
	response := kmsg.NewPtrApiVersionsResponse()
	response.ErrorCode = code
	for _, a := range apis {
		response.ApiKeys = append(response.ApiKeys, kmsg.ApiVersionsResponseApiKey{ApiKey: a.key.Int16(), MinVersion: a.oldest, MaxVersion: a.newest})
	}
	return response
}

// initProducerID gives out random ids, which never reach Kafka. With 62 bits
// they do not collide with those of an earlier run, which clients still use.
func (c *conn) initProducerID(r request) (*reply, error) {
	response := kmsg.NewPtrInitProducerIDResponse()
	if len(r.body.text()) > 0 {
		c.turnAway(errTransaction)
		response.ErrorCode, response.ProducerEpoch = kerr.TransactionalIDAuthorizationFailed.Code, -1
	} else {
		response.ProducerID = rand.Int64N(1 << 62)
	}
	return c.respond(r, response)
}

var (
	errTransaction = errors.New("it has a transactional.id")
	errConsumer    = errors.New("it is a consumer")
)

// turnAway notes a client that is about to get an authorization error. Those
// are the errors that make every client stop and tell its user.
func (c *conn) turnAway(cause error) {
	c.server.metrics.turnedAway(notForUs)
	c.warn(notForUs.message, "cause", cause)
}

func (c *conn) refuseCoordinator(r request) (*reply, error) {
	response := kmsg.NewPtrFindCoordinatorResponse()
	response.NodeID, response.Port, response.ErrorMessage = -1, -1, new(notForUs.message)
	cause, code := errConsumer, kerr.GroupAuthorizationFailed.Code
	if r.body.text(); r.version >= 1 && r.body.Int8() == 1 {
		cause, code = errTransaction, kerr.TransactionalIDAuthorizationFailed.Code
	}
	c.turnAway(cause)
	response.ErrorCode = code
	return c.respond(r, response)
}

// refuseReading answers Fetch and ListOffsets. Hanging up would leave a consumer silently empty.
func (c *conn) refuseReading(r request) (*reply, error) {
	c.turnAway(errConsumer)
	// These requests are small and have no tags, so kmsg's memory has a bound.
	const bytesForEachByte = 256
	return c.respondLarge(r, bytesForEachByte*(len(r.body.Src)+1), func() (kmsg.Response, error) {
		asked := r.key.Request()
		asked.SetVersion(r.version)
		if err := asked.ReadFrom(r.body.Src); err != nil {
			return nil, &offence{badRequest, err}
		}
		if fetch, ok := asked.(*kmsg.FetchRequest); ok {
			return deniedFetch(fetch), nil
		}
		return deniedOffsets(asked.(*kmsg.ListOffsetsRequest)), nil
	})
}

func deniedFetch(asked *kmsg.FetchRequest) kmsg.Response {
	response := kmsg.NewPtrFetchResponse()
	for _, t := range asked.Topics {
		topic := kmsg.FetchResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.FetchResponseTopicPartition{
				Partition: p.Partition, ErrorCode: kerr.TopicAuthorizationFailed.Code,
				HighWatermark: -1, LastStableOffset: -1, LogStartOffset: -1, RecordBatches: []byte{},
			})
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}

func deniedOffsets(asked *kmsg.ListOffsetsRequest) kmsg.Response {
	response := kmsg.NewPtrListOffsetsResponse()
	for _, t := range asked.Topics {
		topic := kmsg.ListOffsetsResponseTopic{Topic: t.Topic}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.ListOffsetsResponseTopicPartition{
				Partition: p.Partition, ErrorCode: kerr.TopicAuthorizationFailed.Code, Timestamp: -1, Offset: -1, LeaderEpoch: -1,
			})
		}
		response.Topics = append(response.Topics, topic)
	}
	return response
}
