package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel"
)

const (
	// keysTimeout outlasts an election, and the loading of millions of keys.
	keysTimeout = time.Minute
	keysAtOnce  = 64
)

func newKeysCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "keys",
		Short: "Release, pin and list the keys that may leave their partitions",
		Long: `Release, pin and list the keys that may leave their partitions.

Producers that run with --spread released send a released key's records to the
emptiest partitions, which gives up that key's order. The releases of a topic T
are kept in the compacted topic T.evenkeel-releases.`,
		Example: `  evenkeel keys release -b localhost:9092 -t http example.com/api/search
  evenkeel keys list -b localhost:9092 -t http`,
	}
	cmd.AddCommand(newKeysListCommand(), newKeysPinCommand(), newKeysReleaseCommand())
	return cmd
}

// releasesFlags name the releases of one topic.
type releasesFlags struct {
	clusterFlags
	topic string
}

func (f *releasesFlags) register(cmd *cobra.Command) {
	f.clusterFlags.register(cmd)
	cmd.Flags().StringVarP(&f.topic, "topic", "t", "", "the `topic` whose keys are meant")
	_ = cmd.MarkFlagRequired("topic") // the flag exists
}

// open returns the releases of a topic that exists. The caller closes them.
func (f *releasesFlags) open(cmd *cobra.Command) (*evenkeel.Releases, error) {
	client, err := f.client(cmd)
	if err != nil {
		return nil, err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), keysTimeout)
	defer cancel()
	// A misspelt topic would otherwise look like one without releases.
	metadata, err := kadm.NewClient(client).Metadata(ctx, f.topic)
	if err = cmp.Or(err, metadata.Topics[f.topic].Err); err != nil {
		return nil, fmt.Errorf("topic %q: %w", f.topic, err)
	}
	return openReleases(cmd, &f.clusterFlags, f.topic)
}

// list returns every key that is or was released, in order.
func (f *releasesFlags) list(cmd *cobra.Command) ([]evenkeel.Release, error) {
	releases, err := f.open(cmd)
	if err != nil {
		return nil, err
	}
	defer releases.Close()
	ctx, cancel := context.WithTimeout(cmd.Context(), keysTimeout)
	defer cancel()
	if err := releases.Sync(ctx); err != nil {
		return nil, err
	}
	return slices.SortedFunc(releases.All(), func(a, b evenkeel.Release) int { return bytes.Compare(a.Key, b.Key) }), nil
}

// change applies one change to each key, and says how many keys it did.
func (f *releasesFlags) change(cmd *cobra.Command, keys []string, done string, apply func(context.Context, *evenkeel.Releases, []byte) error) error {
	releases, err := f.open(cmd)
	if err != nil {
		return err
	}
	defer releases.Close()
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	group, ctx := errgroup.WithContext(cmd.Context())
	group.SetLimit(keysAtOnce)
	for _, key := range keys {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, keysTimeout)
			defer cancel()
			if err := apply(ctx, releases, []byte(key)); err != nil {
				return fmt.Errorf("key %q: %w\nSome keys may be %s already. It is safe to run the command again", key, err, done)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Fprintf(cmd.ErrOrStderr(), "%s %s\n", countOf(len(keys), "key"), done)
	return nil
}

func openReleases(cmd *cobra.Command, flags *clusterFlags, topic string) (*evenkeel.Releases, error) {
	brokers, connection, err := flags.connection(cmd)
	if err != nil {
		return nil, err
	}
	return evenkeel.OpenReleases(cmd.Context(), evenkeel.ReleasesConfig{
		Brokers: brokers, Connection: connection, Topic: topic, Logger: newLogger(cmd.ErrOrStderr()),
	})
}

func newKeysReleaseCommand() *cobra.Command {
	var flags releasesFlags
	var text string
	cmd := &cobra.Command{
		Use:   "release KEY...",
		Short: "Let keys leave their partitions",
		Long: `Let keys leave their partitions, which gives up their order.

Without --payload, a key keeps the payload that it has. The first release
creates the topic that holds them.`,
		Example: `  evenkeel keys release -b localhost:9092 -t http example.com/ example.com/login
  evenkeel keys release -b localhost:9092 -t orders --payload '{"tier":1}' acme`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, keys []string) error {
			var payload []byte
			if cmd.Flags().Changed("payload") {
				payload = []byte(text)
			}
			return flags.change(cmd, keys, "released", func(ctx context.Context, r *evenkeel.Releases, key []byte) error {
				return r.Release(ctx, key, payload)
			})
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&text, "payload", "", "`text` to store with each key, such as its rule")
	return cmd
}

func newKeysPinCommand() *cobra.Command {
	var flags releasesFlags
	cmd := &cobra.Command{
		Use:   "pin KEY...",
		Short: "Call released keys back to their own partitions",
		Long: `Call released keys back to their own partitions.

A key keeps its payload, which consumers need for the records that are already
spread. Those records are not in order with the key's new ones.`,
		Example: `  evenkeel keys pin -b localhost:9092 -t http example.com/login`,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, keys []string) error {
			log := newLogger(cmd.ErrOrStderr())
			return flags.change(cmd, keys, "pinned", func(ctx context.Context, r *evenkeel.Releases, key []byte) error {
				if _, err := r.Fetch(ctx, key); errors.Is(err, evenkeel.ErrNeverReleased) {
					log.Warn("this key has never been released; the pin keeps extractors from releasing it", "key", string(key))
				}
				return r.Pin(ctx, key)
			})
		},
	}
	flags.register(cmd)
	return cmd
}

// listedKey has bytes that are not UTF-8 in the base64 fields, since JSON would damage them.
type listedKey struct {
	Key           *string `json:"key,omitempty"`
	KeyBase64     string  `json:"key_base64,omitempty"`
	State         string  `json:"state"`
	Payload       *string `json:"payload,omitempty"`
	PayloadBase64 string  `json:"payload_base64,omitempty"`
}

func textOrBase64(data []byte) (text *string, encoded string) {
	if utf8.Valid(data) {
		return new(string(data)), ""
	}
	return nil, base64.StdEncoding.EncodeToString(data)
}

func releaseState(r evenkeel.Release) string {
	if r.Pinned {
		return "pinned"
	}
	return "released"
}

func newKeysListCommand() *cobra.Command {
	var flags releasesFlags
	var all, asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the released keys and their payloads",
		Example: `  evenkeel keys list -b localhost:9092 -t http
  evenkeel keys list -b localhost:9092 -t http --all --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			releases, err := flags.list(cmd)
			if err != nil {
				return err
			}
			releases = slices.DeleteFunc(releases, func(r evenkeel.Release) bool { return r.Pinned && !all })
			if asJSON {
				return writeKeysJSON(cmd.OutOrStdout(), releases)
			}
			if len(releases) == 0 {
				fmt.Fprintln(cmd.ErrOrStderr(), "no key is released")
			}
			// Not a table: one long key would widen a million lines.
			out := bufio.NewWriter(cmd.OutOrStdout())
			for _, r := range releases {
				line := printable(string(r.Key))
				if all {
					line += "\t" + releaseState(r)
				}
				if len(r.Payload) > 0 {
					line += "\t" + printable(string(r.Payload))
				}
				fmt.Fprintln(out, line)
			}
			return out.Flush()
		},
	}
	flags.register(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "also list keys that were pinned, and give each key's state")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func writeKeysJSON(w io.Writer, releases []evenkeel.Release) error {
	keys := make([]listedKey, len(releases))
	for i, r := range releases {
		k := &keys[i]
		k.State = releaseState(r)
		k.Key, k.KeyBase64 = textOrBase64(r.Key)
		if len(r.Payload) > 0 {
			k.Payload, k.PayloadBase64 = textOrBase64(r.Payload)
		}
	}
	return writeJSON(w, map[string][]listedKey{"keys": keys})
}
