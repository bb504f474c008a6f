package push

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

const (
	shortRequest = "POST / HTTP/1.1\r\nHost: service\r\nContent-Length: 0\r\n\r\n"
	accepted     = "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
	hangUp       = "hang up"
	staySilent   = "stay silent"
)

// scripted returns a client whose service gives these replies in turn, and reads
// no request's body. dials counts the connections.
func scripted(t *testing.T, replies ...string) (c *client, dials *int) {
	script := make(chan string, len(replies))
	for _, text := range replies {
		script <- text
	}
	c, dials = &client{timeout: time.Minute}, new(0)
	c.dial = func(context.Context, string, string) (net.Conn, error) {
		*dials++
		ours, theirs := net.Pipe()
		go func() {
			defer theirs.Close()
			for reader := bufio.NewReader(theirs); ; {
				request, err := http.ReadRequest(reader)
				if err != nil {
					return
				}
				text := <-script
				if text == hangUp {
					return
				}
				if text != staySilent {
					_, _ = io.WriteString(theirs, text)
				}
				if request.ContentLength > 0 {
					<-t.Context().Done()
					return
				}
			}
		}()
		return ours, nil
	}
	t.Cleanup(c.close)
	return c, dials
}

func TestAConnectionIsKeptOnlyWhileItIsClean(t *testing.T) {
	for name, story := range map[string]struct {
		replies []string
		dials   int
	}{
		"plain":               {[]string{accepted, accepted}, 1},
		"chunked after hints": {[]string{"HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", accepted}, 1},
		"asked to close":      {[]string{"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", accepted}, 2},
		"closed while idle":   {[]string{accepted, hangUp, accepted}, 2},
		"timed out when idle": {[]string{accepted, "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: 0\r\n\r\n", accepted}, 2},
		"one reply too many":  {[]string{accepted + "HTTP/1.1 400 Bad Request\r\n\r\n", accepted}, 2},
		"endless body":        {[]string{"HTTP/1.1 200 OK\r\nContent-Length: 99999999999\r\n\r\n" + strings.Repeat("x", 2*maxReplyBytes), accepted}, 2},
		"no length":           {[]string{"HTTP/1.1 200 OK\r\n\r\n", accepted}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				c, dials := scripted(t, story.replies...)
				began := time.Now()
				for range 2 {
					if r, err := c.do(t.Context(), []byte(shortRequest)); err != nil || r.status != http.StatusOK {
						t.Errorf("got %d, %v", r.status, err)
					}
				}
				if *dials != story.dials || time.Since(began) > 0 {
					t.Errorf("made %d connections in %v, want %d at once", *dials, time.Since(began), story.dials)
				}
			})
		})
	}
}

func TestAServiceThatNeverAnswersIsNotCalledWithoutEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := scripted(t, accepted, hangUp, hangUp, staySilent, staySilent, "HTTP/1.1 200 OK\r\nA: "+strings.Repeat("x", 5*maxReplyBytes))
		for _, want := range []string{"<nil>", "closed the connection", "took more than 1m0s"} {
			if _, err := c.do(t.Context(), []byte(shortRequest)); !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(time.Second, cancel)
		began := time.Now()
		if _, err := c.do(ctx, []byte(shortRequest)); !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
		if _, err := c.do(t.Context(), []byte(shortRequest)); err == nil || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}

func TestARefusalIsHeardWhileALongRequestIsBeingWritten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, _ := scripted(t, "HTTP/1.1 413 Content Too Large\r\nContent-Length: 0\r\n\r\n")
		request := strings.Replace(shortRequest, ": 0", ": 1000000", 1) + strings.Repeat("x", 1_000_000)
		began := time.Now()
		if r, err := c.do(t.Context(), []byte(request)); err != nil || r.status != http.StatusRequestEntityTooLarge || time.Since(began) > 0 || len(c.idle) > 0 {
			t.Errorf("got %d, %v after %v", r.status, err, time.Since(began))
		}
	})
}
