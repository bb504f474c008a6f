package sender

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Reply is what came of one attempt to send one batch.
type Reply struct {
	// Err is set when the broker gave no answer for this partition. Sent says
	// whether the request may have left this process all the same.
	Err  error
	Sent bool

	Code       int16
	Message    string
	Offset     int64
	LogStart   int64
	BadRecords []int32

	// Of the batch: whether it has to stay in one piece, and its size.
	Whole bool
	Bytes int
	// Cut is how many records go first if it has to be split. Zero means half.
	Cut int32
}

// Cause is the reply as an error, or nil if the batch is stored.
func (r Reply) Cause() error {
	switch {
	case r.Err != nil:
		return r.Err
	case r.Stored():
		return nil
	case r.Message != "":
		return fmt.Errorf("%w (the broker adds %q)", kerr.ErrorForCode(r.Code), r.Message)
	default:
		return kerr.ErrorForCode(r.Code)
	}
}

// Stored reports whether the broker has the batch.
func (r Reply) Stored() bool { return r.outcome().action == accept }

// TooLarge reports whether the broker refused the batch for its size.
func (r Reply) TooLarge() bool {
	return r.Err == nil && r.Code != 0 && outcomes[r.Code].action == split
}

// WaitsForFollower reports whether the leader is well but could not replicate in time.
func (r Reply) WaitsForFollower() bool {
	return r.Err == nil && (r.Code == kerr.RequestTimedOut.Code || r.Code == kerr.NotEnoughReplicasAfterAppend.Code)
}

type action int

const (
	accept     action = iota
	retry             // the same bytes, after a backoff
	split             // too large
	prune             // some records are bad
	discard           // the batch itself is bad
	refuse            // the batch is fine, but the broker will not take it
	resequence        // the leader expected another sequence
	forgotten         // the leader does not know the producer
	fenced            // the producer id is no longer ours
	stop              // no batch will ever be taken
)

type outcome struct {
	action action
	// doubt means that this attempt may have stored the batch. Kafka gives
	// several errors both before the append and after it.
	doubt bool
}

// outcomes lists the codes that differ from the default: in doubt, and retried
// if the protocol calls the code retriable.
var outcomes = map[int16]outcome{
	kerr.DuplicateSequenceNumber.Code: {action: accept},

	kerr.NotEnoughReplicas.Code: {action: retry},

	kerr.MessageTooLarge.Code:    {action: split},
	kerr.RecordListTooLarge.Code: {action: split},
	kerr.InvalidRecord.Code:      {action: prune},
	kerr.InvalidTimestamp.Code:   {action: prune},
	kerr.CorruptMessage.Code:     {action: discard}, // the producer has sent it again by then

	kerr.OutOfOrderSequenceNumber.Code: {action: resequence},
	kerr.UnknownProducerID.Code:        {action: forgotten},
	kerr.InvalidProducerEpoch.Code:     {action: fenced},
	kerr.InvalidProducerIDMapping.Code: {action: fenced},
	kerr.ProducerFenced.Code:           {action: fenced},

	kerr.TopicAuthorizationFailed.Code:    {action: refuse},
	kerr.InvalidTopicException.Code:       {action: refuse},
	kerr.InvalidRequiredAcks.Code:         {action: refuse},
	kerr.InvalidRequest.Code:              {action: refuse},
	kerr.UnsupportedForMessageFormat.Code: {action: refuse},
	kerr.PolicyViolation.Code:             {action: refuse},
	kerr.UnsupportedCompressionType.Code:  {action: refuse},

	kerr.ClusterAuthorizationFailed.Code: {action: stop},
	kerr.UnsupportedVersion.Code:         {action: stop},
}

func (r Reply) outcome() outcome {
	o := r.usualOutcome()
	// A client's batch cannot be mended, and only a denial is no fault of its own.
	if r.Whole && (o.action == split || o.action == prune || o.action == refuse && r.Code != kerr.TopicAuthorizationFailed.Code) {
		o.action = discard
	}
	return o
}

func (r Reply) usualOutcome() outcome {
	if r.Err != nil {
		return outcome{action: retry, doubt: r.Sent}
	}
	if r.Code == 0 {
		return outcome{action: accept}
	}
	if known, ok := outcomes[r.Code]; ok {
		return known
	}
	if kerr.IsRetriable(kerr.ErrorForCode(r.Code)) {
		return outcome{action: retry, doubt: true}
	}
	return outcome{action: refuse, doubt: true}
}
