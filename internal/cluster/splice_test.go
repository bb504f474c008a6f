package cluster

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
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
		frame := []byte("....headtail")
		p.Splice(frame, []Splice{{At: 8, Bytes: []byte("-batch-")}})
		_, err = (&splicingConn{Conn: recordingConn{sent: &sent}, pipe: p}).Write(prepare(frame))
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

func TestRecalledBytesGoOutAsTheyWere(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	for _, wrapped := range []bool{false, true} {
		for _, recallAfter := range []int{0, 1, 1 << 20} {
			client, err := net.Dial("tcp", listener.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			server, err := listener.Accept()
			if err != nil {
				t.Fatal(err)
			}
			defer server.Close()
			_, _ = client.(*net.TCPConn).SetWriteBuffer(64<<10), server.(*net.TCPConn).SetReadBuffer(256<<10)
			if wrapped {
				client = struct{ net.Conn }{client}
			}

			p, frame, lent := &Pipe{}, []byte("....headtail"), bytes.Repeat([]byte("0123456"), 400_000)
			want := slices.Concat(binary.BigEndian.AppendUint32(nil, uint32(8+len(lent))), []byte("head"), lent, []byte("tail"))
			g, got, written := p.Splice(frame, []Splice{{At: 8, Bytes: lent}}), make([]byte, len(want)), make(chan error, 1)
			recall := func() {
				g.Recall()
				clear(lent)
			}
			if recallAfter == 0 {
				recall()
			}
			go func() {
				_, err := (&splicingConn{Conn: client, pipe: p}).Write(frame)
				if written <- err; err != nil {
					_ = client.Close()
				}
			}()
			_, _ = io.ReadFull(server, got[:recallAfter])
			recall()
			_, _ = io.ReadFull(server, got[recallAfter:])
			if err := <-written; err != nil || !bytes.Equal(got, want) {
				t.Errorf("wrapped %v, recalled after %d bytes: the request differs, with error %v", wrapped, recallAfter, err)
			}
		}
	}
}
