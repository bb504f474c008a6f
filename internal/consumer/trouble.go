package consumer

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/consumer/dispatch"
)

// trouble stops the consumer for an error that waiting will not cure.
func (f *fetcher) trouble(id topicPartition, err error) {
	a := f.held.of(id)
	if errors.Is(err, context.Canceled) {
		return
	}
	if loss, ok := errors.AsType[*kgo.ErrDataLoss](err); ok {
		f.log.Warn("the broker has lost records that were already read; going on from where its log differs",
			"topic", id.topic, "partition", id.partition, "from", loss.ConsumedTo, "to", loss.ResetTo)
		if a != nil && loss.ResetTo < a.queue.State().End {
			a.queue.Add(dispatch.Chunk{End: dispatch.Mark{Epoch: -1, Offset: loss.ResetTo}})
			delete(f.ended, a)
		}
		return
	}
	if errors.Is(err, errNoRoom) {
		f.sizer.refused()
		return
	}
	if errors.Is(err, kerr.OffsetOutOfRange) {
		return // see outOfRange
	}
	if errors.Is(err, kerr.UnknownTopicID) && id.topic != "" {
		return // the topic watch tells a deleted topic from a broker that is behind
	}
	_, inGroup := errors.AsType[*kgo.ErrGroupSession](err)
	switch {
	case errors.Is(err, kerr.InconsistentGroupProtocol):
		err = fmt.Errorf("group %q has members that lack the cooperative-sticky assignor; stop them or give it to them: %w",
			f.config.Group, kerr.InconsistentGroupProtocol)
	case inGroup:
		err = fmt.Errorf("group %q: %w", f.config.Group, errors.Unwrap(err))
	case id.topic != "":
		err = fmt.Errorf("%v: %w", id, err)
	}
	if !passesWithTime(err, inGroup) {
		f.fail(err)
	} else if !f.troubled.Swap(true) || err.Error() != f.lastTrouble {
		f.lastTrouble = err.Error()
		f.log.Warn("consuming is interrupted; retrying", "error", err)
	}
}

// troubleOver is called when a record comes or the group takes us in.
func (f *fetcher) troubleOver() {
	if f.troubled.Swap(false) {
		f.log.Info("consuming has resumed")
	}
}

// passesWithTime tells outages from refusals and from data that cannot be read.
func passesWithTime(err error, inGroup bool) bool {
	code, ok := errors.AsType[*kerr.Error](err)
	if !ok {
		_, network := errors.AsType[net.Error](err)
		// A proxy before a dead broker closes each connection. After a minute
		// franz-go blames the TLS or SASL settings, but ours have worked.
		_, closed := errors.AsType[*kgo.ErrFirstReadEOF](err)
		return inGroup || network || closed || kgo.IsRetryableBrokerErr(err)
	}
	switch code {
	case kerr.UnknownMemberID, kerr.IllegalGeneration, kerr.RebalanceInProgress, kerr.FencedMemberEpoch, kerr.StaleMemberEpoch:
		return true // franz-go joins again
	case kerr.UnknownServerError:
		return true
	case kerr.CorruptMessage:
		return false // franz-go reports it only once it has lasted
	}
	return code.Retriable
}

// brokerReachLog says when a broker stops and starts taking connections, which
// franz-go otherwise retries in silence.
type brokerReachLog struct {
	*lifetime
	down sync.Map // of broker ids
}

func (l *brokerReachLog) OnBrokerConnect(broker kgo.BrokerMetadata, _ time.Duration, _ net.Conn, err error) {
	if broker.NodeID < 0 || errors.Is(err, context.Canceled) || l.running.Err() != nil {
		return
	}
	if err == nil {
		if _, was := l.down.LoadAndDelete(broker.NodeID); was {
			l.log.Info("broker is reachable again", "broker", broker.NodeID)
		}
	} else if _, was := l.down.LoadOrStore(broker.NodeID, true); !was {
		l.log.Warn("broker is unreachable; retrying", "broker", broker.NodeID, "error", err)
	}
}
