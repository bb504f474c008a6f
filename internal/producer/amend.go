package producer

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/producer/sender"
)

const (
	// A batch that is refused for its times, though we renewed them within this
	// long before sending it, meets a broker whose clock differs from ours.
	freshTimes = time.Second

	// How long a batch is sent again while the broker finds it corrupt. A client's
	// batch that we have not read may well be so, and is soon given up.
	longestCorrupt      = 2 * time.Minute
	longestCorruptWhole = 2 * time.Second
)

// amendLocked deals with the refusals that are no fault of the records. It mends
// the batch, and turns the reply into one that asks for another try.
//
// The batch keeps its records, and so its stamp. If an earlier attempt was
// stored, the broker still knows this one as a duplicate.
func (lk *linkSet) amendLocked(a attempt, reply sender.Reply, sentAt, now time.Time) sender.Reply {
	q := a.batch
	switch reply.Code {
	case kerr.InvalidTimestamp.Code:
		if !q.HasOwnTime(reply.BadRecords) || sentAt.Sub(q.retimedAt) < freshTimes {
			return reply
		}
		q.retimedAt = now
		lk.memory.giveBack(a.lane, q.Retime(lk.memory.take(a.lane, q.SpaceToRetime()), now.UnixMilli()))
		lk.memory.refit(a.lane, q, q.Space())
	case kerr.UnsupportedCompressionType.Code, kerr.UnsupportedForMessageFormat.Code:
		if lk.config.CodecChosen || !q.Compressed() {
			return reply
		}
		if lk.compressor != nil {
			lk.compressor = nil
			lk.logLocked(slog.LevelWarn, "the broker refuses the default codec, so batches now go uncompressed", "cause", reply.Cause())
		}
		q.Unseal()
	case kerr.CorruptMessage.Code:
		patience := min(lk.config.DeliveryTimeout, longestCorrupt)
		if q.Whole() {
			patience = longestCorruptWhole
		}
		if q.corruptSince = cmp.Or(q.corruptSince, now); now.Sub(q.corruptSince) >= patience {
			return reply
		}
	default:
		return reply
	}
	return sender.Reply{Err: reply.Cause()}
}
