package faultnet

import (
	"io"
	"net"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
)

func TestSlowRepliesQueueUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := new(Listener)
		l.down = true // so that it opens no port
		l.faults.Store(&faults{replaced: make(chan struct{})})
		l.Slow(time.Second)
		server, client := net.Pipe()
		c, began := newConn(l, server), time.Now()
		defer c.abort()
		for range 3 {
			if _, err := c.Write([]byte{1}); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := io.ReadFull(client, make([]byte, 3)); err != nil || time.Since(began) != 3*time.Second {
			t.Fatalf("three replies took %v, with error %v; want 3s", time.Since(began), err)
		}
	})
}

func TestARefusingListenerKeepsItsPortFromStrangers(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("how free ports are chosen was checked for Linux alone")
	}
	// Were the ports given up, these numbers would make some twenty collisions.
	const refusing, strangers = 100, 2000
	kept := map[string]bool{}
	for range refusing {
		l, err := Listen(net.Listen, "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = l.Close() })
		l.Refuse()
		kept[l.Addr().String()] = true
	}
	for range strangers {
		stranger, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		if _ = stranger.Close(); kept[stranger.Addr().String()] {
			t.Fatalf("a stranger was given %v", stranger.Addr())
		}
	}
}
