package flags

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
)

// KeysTimeout outlasts an election, and the loading of millions of keys.
const KeysTimeout = time.Minute

// Releases name the releases of one topic.
type Releases struct {
	Cluster
	topic string
}

func (f *Releases) Register(cmd *cobra.Command) {
	f.Cluster.Register(cmd)
	cmd.Flags().StringVarP(&f.topic, "topic", "t", "", "the `topic` whose keys are meant")
	_ = cmd.MarkFlagRequired("topic") // the flag exists
}

// Open returns the releases of a topic that exists. The caller closes them.
func (f *Releases) Open(cmd *cobra.Command) (*evenkeel.Releases, error) {
	client, err := f.Client(cmd)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), KeysTimeout)
	defer cancel()
	// A misspelt topic would otherwise look like one without releases.
	metadata, err := kadm.NewClient(client).Metadata(ctx, f.topic)
	if err = cmp.Or(err, metadata.Topics[f.topic].Err); err != nil {
		return nil, fmt.Errorf("topic %q: %w", f.topic, err)
	}
	return f.OpenReleases(cmd, f.topic)
}

// List returns every key that is or was released, in order.
func (f *Releases) List(cmd *cobra.Command) ([]evenkeel.Release, error) {
	releases, err := f.Open(cmd)
	if err != nil {
		return nil, err
	}
	defer releases.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), KeysTimeout)
	defer cancel()
	if err := releases.Sync(ctx); err != nil {
		return nil, err
	}
	return slices.SortedFunc(releases.All(), func(a, b evenkeel.Release) int { return bytes.Compare(a.Key, b.Key) }), nil
}

// OpenReleases follows the releases of a topic. The caller closes them.
func (f *Cluster) OpenReleases(cmd *cobra.Command, topic string) (*evenkeel.Releases, error) {
	return f.openReleases(cmd, topic, "")
}

func (f *Cluster) openReleases(cmd *cobra.Command, topic, spoolDir string) (*evenkeel.Releases, error) {
	brokers, connection, err := f.Connection(cmd)
	if err != nil {
		return nil, err
	}
	return evenkeel.OpenReleases(cmd.Context(), evenkeel.ReleasesConfig{
		Brokers: brokers, Connection: connection, Topic: topic, SpoolDir: spoolDir, Logger: term.NewLogger(cmd.ErrOrStderr()),
	})
}
