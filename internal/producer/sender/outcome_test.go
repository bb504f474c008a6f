package sender

import (
	"flag"
	"io"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/evenkeel/evenkeel/internal/producer/batch"
)

var seeds = flag.Int("seeds", 2000, "histories for the model test")

// trial is a window that has had records 0 to 9 acknowledged, under producer id 7.
type trial struct {
	Window
	now    time.Time
	random *rand.Rand
}

func newTrial() *trial {
	tr := &trial{Window: NewWindow(true), now: time.Unix(1e9, 0), random: rand.New(rand.NewPCG(1, 1))}
	tr.SetID(7, 0)
	tr.attempt(Reply{Sent: true})
	return tr
}

// attempt sends the head, of ten records, and returns its stamp and the verdict on the reply.
func (tr *trial) attempt(reply Reply) (batch.Stamp, Verdict) {
	if tr.now = tr.now.Add(time.Second); tr.NeedsID() {
		tr.SetID(8, 0)
	}
	ticket, stamp := tr.Send(0, 10, tr.now.UnixMilli())
	tr.Report(ticket, reply)
	return stamp, tr.Step(tr.now, tr.random, false)
}

func TestOutcomeTable(t *testing.T) {
	type result struct {
		kind    Kind
		unknown bool
		next    batch.Stamp // of whatever is sent next
	}
	var (
		same     = batch.Stamp{ProducerID: 7, Sequence: 10}
		bumped   = batch.Stamp{ProducerID: 7, Epoch: 1}
		stored   = result{kind: Stored, next: batch.Stamp{ProducerID: 7, Sequence: 20}}
		again    = result{kind: Retry, next: same}
		resent   = result{kind: Retry, next: bumped}
		failed   = result{kind: Failed, next: same}
		inDoubt  = result{kind: Failed, unknown: true, next: bumped}
		stopped  = result{kind: Stop, next: same}
		newID    = batch.Stamp{ProducerID: 8}
		withCode = func(codes ...int16) (replies []Reply) {
			for _, code := range codes {
				replies = append(replies, Reply{Sent: true, Code: code})
			}
			return replies
		}
	)
	for _, row := range []struct {
		replies         []Reply
		addsDoubt       bool
		fresh, doubtful result
	}{
		{withCode(0, 46), false, stored, stored},
		{[]Reply{{Err: io.EOF}}, false, again, again},
		{[]Reply{{Err: io.EOF, Sent: true}}, true, again, again},
		{withCode(3, 5, 6, 7, 9, 20, 56, 74, 75, 100, 103), true, again, again},
		{withCode(19), false, again, again},
		{withCode(10, 18), false, result{kind: Split, next: same}, inDoubt},
		{withCode(87, 32, 2, 29, 17, 21, 42, 43, 44, 76), false, failed, inDoubt},
		{[]Reply{{Code: 87, BadRecords: []int32{3}}, {Code: 32, BadRecords: []int32{0, 9}}}, false, result{kind: Prune, next: same}, inDoubt},
		{[]Reply{{Code: 87, BadRecords: []int32{10}}}, false, failed, inDoubt},
		{withCode(45), false, resent, resent},
		{[]Reply{{Code: 59, LogStart: -1}}, false, again, again},
		{withCode(59), false, resent, inDoubt},
		{withCode(47, 49, 90), false, result{kind: Retry, next: newID}, result{kind: Failed, unknown: true, next: newID}},
		{withCode(31, 35), false, stopped, stopped},
		{withCode(-1, 9999), false, inDoubt, inDoubt},
	} {
		for _, reply := range row.replies {
			for doubtful, want := range map[bool]result{false: row.fresh, true: row.doubtful} {
				tr := newTrial()
				if doubtful {
					tr.attempt(Reply{Err: io.EOF, Sent: true})
				}
				_, v := tr.attempt(reply)
				if !doubtful && tr.MayBeStored(0) != row.addsDoubt {
					t.Errorf("%+v: doubt is %v", reply, !row.addsDoubt)
				}
				next, _ := tr.attempt(Reply{})
				if got := (result{v.Kind, v.Unknown, next}); got != want {
					t.Errorf("%+v, in doubt %v: got %+v, want %+v", reply, doubtful, got, want)
				}
			}
		}
	}
}

func TestPossibleLossIsReportedUnlessRetentionExplainsIt(t *testing.T) {
	for _, test := range []struct {
		reply Reply
		want  bool
	}{{Reply{Code: 45}, true}, {Reply{Code: 59, LogStart: 9}, true}, {Reply{Code: 59, LogStart: 10}, false}} {
		if _, v := newTrial().attempt(test.reply); v.PossibleLoss != test.want {
			t.Errorf("%+v: got %+v", test.reply, v)
		}
	}
}

func TestSequenceErrorsDoNotRepeatForEver(t *testing.T) {
	tr := newTrial()
	for range maxResequences {
		tr.attempt(refusal(kerr.OutOfOrderSequenceNumber))
	}
	if _, v := tr.attempt(refusal(kerr.OutOfOrderSequenceNumber)); v.Kind != Failed {
		t.Errorf("got %+v", v)
	}
}

func TestNeitherSequenceNorEpochWraps(t *testing.T) {
	for epoch, want := range map[int16]batch.Stamp{5: {ProducerID: 7, Epoch: 6}, math.MaxInt16 - 1: {ProducerID: 8}} {
		tr := newTrial()
		tr.next.Epoch, tr.next.Sequence = epoch, lastSequence-1
		tr.attempt(Reply{})
		if got, _ := tr.attempt(Reply{}); got != want {
			t.Errorf("after epoch %d: got %+v, want %+v", epoch, got, want)
		}
	}
}

func TestSequenceLimitIsPassedEvenIfTheLastBatchFails(t *testing.T) {
	tr := newTrial()
	tr.next.Sequence = lastSequence
	tr.Withdraw()
	if _, ok := tr.Next(1, tr.now); !ok {
		t.Error("nothing more can be sent")
	}
}

func TestFirstBatchToANewLeaderGoesAlone(t *testing.T) {
	tr := newTrial()
	tr.NewLeader()
	tr.Send(0, 1, 0)
	if _, ok := tr.Next(2, tr.now); ok {
		t.Error("a second batch could overtake it")
	}
}

func TestBatchesOverlapOnlyWhileTheLeaderKnowsTheProducer(t *testing.T) {
	for idle, want := range map[time.Duration]bool{time.Minute: true, time.Hour: false} {
		tr := newTrial()
		tr.Send(0, 1, 0)
		if _, ok := tr.Next(2, tr.now.Add(idle)); ok != want {
			t.Errorf("after %v: overlap is %v", idle, ok)
		}
	}
}
