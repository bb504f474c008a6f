package push

import (
	"crypto/tls"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/evenkeel/evenkeel"
)

// DefaultTimeout is how long a request may take unless Config says otherwise.
const DefaultTimeout = 30 * time.Second

// Config configures a Pusher.
type Config struct {
	URL string

	// Headers go with every request. Each is "Name: value", or "@FILE" for a file
	// of such lines, which is read again when the service refuses them.
	Headers []string

	// TLS is nil for the system's authorities and no client certificate.
	TLS *tls.Config

	// JSON sends a record's JSON form in place of its value. A batch always has it.
	JSON bool

	Timeout time.Duration

	// Consumer is the consumer that will call the pusher. It gives the logger,
	// and the cluster that holds the releases.
	Consumer evenkeel.ConsumerConfig
}

// parseURL does not repeat the address, which may hold a password or a token.
func parseURL(text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" {
		return nil, errors.New("the address must be a URL such as http://localhost:8080/orders")
	}
	if place := address.Host + address.RequestURI(); !isVisible(place) || strings.Contains(place, " ") {
		return nil, errors.New("the address must be ASCII without spaces: percent-encode its query")
	}
	return address, nil
}
