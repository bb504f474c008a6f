package cluster

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const reachTimeout = 5 * time.Second

// Reach tries all the seeds at once, so that a frozen one costs no time. It
// returns them with the first to answer in front, or says why none did.
func Reach(ctx context.Context, seeds []string, connection Connection) ([]string, error) {
	attempt, cancel := context.WithTimeout(ctx, reachTimeout)
	defer cancel()
	type answer struct {
		seed int
		err  error
	}
	answers := make(chan answer, len(seeds))
	for i, seed := range seeds {
		go func() { answers <- answer{i, ping(attempt, seed, connection)} }()
	}
	var ordered []string
	causes := make([]error, len(seeds))
	for range seeds {
		switch a := <-answers; {
		case a.err != nil:
			causes[a.seed] = fmt.Errorf("%s: %w", seeds[a.seed], a.err)
		case ordered == nil:
			ordered = append(append(ordered, seeds[a.seed:]...), seeds[:a.seed]...)
			cancel()
		}
	}
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case ordered == nil:
		return nil, fmt.Errorf("cannot connect to %w", errors.Join(causes...))
	}
	return ordered, nil
}

func ping(ctx context.Context, seed string, connection Connection) error {
	client, err := kgo.NewClient(append(connection.Options(seed), kgo.WithContext(ctx))...)
	if err != nil {
		return err
	}
	defer client.Close()
	err = client.Ping(ctx)
	if err != nil && ctx.Err() != nil {
		return fmt.Errorf("no answer within %v", reachTimeout)
	}
	return err
}

// IsOutage reports whether err only says that no broker answered. A broker that
// refuses our credentials, or whose certificate we refuse, is no outage.
func IsOutage(err error) bool {
	_, certificate := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	code, answered := errors.AsType[*kerr.Error](err)
	return !certificate && !notTLS && (!answered || code.Retriable)
}
