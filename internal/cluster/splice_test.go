package cluster

import (
	"bytes"
	"errors"
	"net"
	"slices"
	"testing"
)

type recordingConn struct {
	net.Conn
	sent *bytes.Buffer
}

func (c recordingConn) Write(data []byte) (int, error) { return c.sent.Write(data) }

func TestRequestThatIsWrittenFromACopyNeverLeavesWithItsGaps(t *testing.T) {
	control := NewControl(Connection{}, nil)
	defer control.Close()
	var sent bytes.Buffer
	write := func(prepare func([]byte) []byte) (p *Pipe, err error) {
		p = &Pipe{noSplices: &control.noSplices}
		frame, released := []byte("....headtail"), false
		p.Splice(frame, []Splice{{At: 8, Bytes: []byte("-batch-")}}, func() { released = true })
		if _, err = (splicingConn{Conn: recordingConn{sent: &sent}, pipe: p}).Write(prepare(frame)); !released {
			t.Error("the batch's buffer was never given back")
		}
		return p, err
	}
	const whole = "\x00\x00\x00\x0fhead-batch-tail"
	if p, err := write(slices.Clip); err != nil || sent.String() != whole || p.SmallestSplice() > 1<<20 {
		t.Fatalf("sent %q, %v", &sent, err)
	}
	if _, err := write(slices.Clone); !errors.Is(err, errSpliceUnused) || sent.String() != whole {
		t.Fatalf("sent %q, %v", &sent, err)
	}
	if next := (&Pipe{noSplices: &control.noSplices}); next.SmallestSplice() < 1<<30 {
		t.Error("the next connection would fail in the same way")
	}
}
