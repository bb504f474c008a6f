package push

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/evenkeel/evenkeel"
)

const (
	// maxRetryAfter keeps a wrong clock or unit from stopping a key for years.
	maxRetryAfter = time.Hour

	maxExcerptBytes = 200
)

// needsTLS is how Go, nginx, Apache and Tomcat answer plain HTTP on a TLS port.
// They do so with status 400, which would give up every record.
var needsTLS = []string{
	"HTTP request to an HTTPS server", "plain HTTP request was sent to HTTPS port",
	"plain HTTP to an SSL-enabled server port", "host and port requires TLS",
}

// failureOf judges a reply that is not 2xx.
func failureOf(status int, header http.Header, body string, now time.Time) error {
	text := strings.TrimSpace(fmt.Sprintf("the service answered %d %s", status, http.StatusText(status)))
	if status/100 == 3 {
		text += ", and no redirect is followed"
	}
	if excerpt := strings.Join(strings.Fields(body[:min(len(body), maxExcerptBytes)]), " "); excerpt != "" {
		text += ": " + strings.ToValidUTF8(excerpt, "?")
	}
	err := errors.New(text)
	if status == http.StatusBadRequest && slices.ContainsFunc(needsTLS, func(phrase string) bool { return strings.Contains(body, phrase) }) {
		return evenkeel.Unavailable(errors.New("the service's port needs an https address"))
	}
	switch status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return evenkeel.Permanent(err)
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		if wait, given := retryAfterOf(header, now); given {
			err = evenkeel.RetryAfter(err, wait)
		}
		return evenkeel.Unavailable(err)
	}
	return err
}

// retryAfterOf reads seconds or a date. It measures a date from the reply's
// own, since the service's clock may differ from ours.
func retryAfterOf(header http.Header, now time.Time) (wait time.Duration, given bool) {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds >= 0 {
		return time.Duration(min(seconds, maxRetryAfter.Seconds()) * float64(time.Second)), true
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0, false
	}
	if theirs, err := http.ParseTime(header.Get("Date")); err == nil {
		now = theirs
	}
	return min(max(until.Sub(now), 0), maxRetryAfter), true
}

// transportFailure judges a request that got no reply. If the service never saw
// the record, that record cannot be at fault. A service that hangs up may have
// crashed on it.
func transportFailure(err error) error {
	alert, _ := errors.AsType[*net.OpError](err)
	if errors.As(err, new(connectError)) || alert != nil && alert.Op == "remote error" { // TLS 1.3 refuses a client late.
		return evenkeel.Unavailable(fmt.Errorf("cannot reach the service: %w", err))
	}
	return fmt.Errorf("the service did not answer: %w", err)
}
