package consume

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/push"
)

// postFlags say how to reach the service of --post.
type postFlags struct {
	url           string
	headers       []string
	ca, cert, key string
}

func (f *postFlags) register(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringVar(&f.url, "post", "", "send each record to this `URL` with POST")
	set.StringArrayVar(&f.headers, "post-header", nil, "add a `header`: 'Name: value', or @FILE with such lines for a secret; may be repeated")
	set.StringVar(&f.ca, "post-ca", "", "trust the authorities in this PEM `file`, in place of the system's")
	set.StringVar(&f.cert, "post-cert", "", "show the service the client certificate in this PEM `file`")
	set.StringVar(&f.key, "post-key", "", "PEM `file` with that certificate's key, if it is apart")
}

func (f *postFlags) tlsConfig() (*tls.Config, error) {
	switch {
	case f.ca+f.cert+f.key == "":
		return nil, nil
	case !strings.HasPrefix(strings.ToLower(f.url), "https:"):
		return nil, term.Usagef("--post-ca and --post-cert need an https address")
	case f.key != "" && f.cert == "":
		return nil, term.Usagef("--post-key needs --post-cert")
	}
	config := new(tls.Config)
	if f.ca != "" {
		text, err := os.ReadFile(f.ca)
		if err != nil {
			return nil, fmt.Errorf("--post-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--post-ca: %s holds no PEM certificate", f.ca)
		}
	}
	if f.cert != "" {
		identity, err := tls.LoadX509KeyPair(f.cert, cmp.Or(f.key, f.cert))
		if err != nil {
			return nil, fmt.Errorf("--post-cert and --post-key: %w", err)
		}
		config.Certificates = []tls.Certificate{identity}
	}
	return config, nil
}

func (f *consumeFlags) push(ctx context.Context, config evenkeel.ConsumerConfig) error {
	secured, err := f.post.tlsConfig()
	if err != nil {
		return err
	}
	pusher, err := push.New(push.Config{URL: f.post.url, Headers: f.post.headers, TLS: secured, JSON: f.json || f.batch > 0, Timeout: f.timeout, Consumer: config})
	if err != nil {
		return term.AsUsage(err)
	}
	defer pusher.Close()
	if err := pusher.FollowReleases(ctx, config.Topics); err != nil {
		if ctx.Err() != nil {
			return nil // Stopped before any work began.
		}
		return err
	}
	if f.parallelReleased {
		config.Released = pusher.Released
	}
	if f.batch > 0 {
		return evenkeel.ConsumeBatches(ctx, config, pusher.HandleBatch)
	}
	return evenkeel.Consume(ctx, config, pusher.Handle)
}
