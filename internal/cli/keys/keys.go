// Package keys holds the commands that release, pin and list keys.
package keys

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/recordjson"
	"github.com/evenkeel/evenkeel/internal/skew"
)

const (
	keysAtOnce  = 64
	unseenShown = 10
)

func Command() *cobra.Command {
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

// changeKeys applies one change to each key, and says how many keys it did.
func changeKeys(cmd *cobra.Command, f *flags.Releases, keys []string, done string, apply func(context.Context, *evenkeel.Releases, []byte) error) error {
	releases, err := f.Open(cmd)
	if err != nil {
		return err
	}
	defer releases.Close()
	keys = slices.Compact(slices.Sorted(slices.Values(keys)))
	group, ctx := errgroup.WithContext(cmd.Context())
	group.SetLimit(keysAtOnce)
	for _, key := range keys {
		group.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, flags.KeysTimeout)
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
	fmt.Fprintf(cmd.ErrOrStderr(), "%s %s\n", term.Count(len(keys), "key"), done)
	return nil
}

func newKeysReleaseCommand() *cobra.Command {
	var named flags.Releases
	var text string
	cmd := &cobra.Command{
		Use:   "release KEY...",
		Short: "Let keys leave their partitions",
		Long: `Let keys leave their partitions, which gives up their order.

Without --payload, a key keeps the payload that it has. The first release
creates the topic that holds them. A key that a quick sample of the topic lacks
is released too, with a warning.`,
		Example: `  evenkeel keys release -b localhost:9092 -t http example.com/ example.com/login
  evenkeel keys release -b localhost:9092 -t orders --payload '{"tier":1}' acme`,
		Args: cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, keys []string) error {
			var payload []byte
			if cmd.Flags().Changed("payload") {
				payload = []byte(text)
			}
			err := changeKeys(cmd, &named, keys, "released", func(ctx context.Context, r *evenkeel.Releases, key []byte) error {
				return r.Release(ctx, key, payload)
			})
			if err == nil {
				warnOfUnseen(cmd, &named.Cluster, keys)
			}
			return err
		},
	}
	named.Register(cmd)
	cmd.Flags().StringVar(&text, "payload", "", "`text` to store with each key, such as its rule")
	return cmd
}

// warnOfUnseen is silent if the topic is empty or cannot be read. The keys are released either way.
func warnOfUnseen(cmd *cobra.Command, cluster *flags.Cluster, keys []string) {
	client, err := cluster.Client(cmd)
	if err != nil {
		return
	}
	defer client.Close()
	unseen, sampled, err := skew.Unseen(cmd.Context(), client, cmd.Flag("topic").Value.String(), keys)
	if err != nil || sampled == 0 {
		return
	}
	log := term.NewLogger(cmd.ErrOrStderr())
	for i, key := range unseen {
		if i == unseenShown {
			log.Warn(fmt.Sprintf("nor does it seem to have %d more of the keys", len(unseen)-i))
			break
		}
		log.Warn("the topic does not seem to have this key; evenkeel skew lists its busiest", "key", key, "sampled", sampled)
	}
}

func newKeysPinCommand() *cobra.Command {
	var named flags.Releases
	cmd := &cobra.Command{
		Use:   "pin KEY...",
		Short: "Call released keys back to their own partitions",
		Long: `Call released keys back to their own partitions.

A key keeps its payload, which consumers need for the records that are already
spread. Those records are not in order with the key's new ones.`,
		Example: `  evenkeel keys pin -b localhost:9092 -t http example.com/login`,
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, keys []string) error {
			log := term.NewLogger(cmd.ErrOrStderr())
			return changeKeys(cmd, &named, keys, "pinned", func(ctx context.Context, r *evenkeel.Releases, key []byte) error {
				if _, err := r.Fetch(ctx, key); errors.Is(err, evenkeel.ErrNeverReleased) {
					log.Warn("this key has never been released; the pin keeps extractors from releasing it", "key", string(key))
				}
				return r.Pin(ctx, key)
			})
		},
	}
	named.Register(cmd)
	return cmd
}

func newKeysListCommand() *cobra.Command {
	var named flags.Releases
	var all, asJSON bool
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the released keys and their payloads",
		Example: `  evenkeel keys list -b localhost:9092 -t http
  evenkeel keys list -b localhost:9092 -t http --all --json`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			releases, err := named.List(cmd)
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
				line := term.Printable(string(r.Key))
				if all {
					line += "\t" + recordjson.ReleaseState(r)
				}
				if len(r.Payload) > 0 {
					line += "\t" + term.Printable(string(r.Payload))
				}
				fmt.Fprintln(out, line)
			}
			return out.Flush()
		},
	}
	named.Register(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "also list keys that were pinned, and give each key's state")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func writeKeysJSON(w io.Writer, releases []evenkeel.Release) error {
	keys := make([]recordjson.ListedKey, len(releases))
	for i, r := range releases {
		k := &keys[i]
		k.State = recordjson.ReleaseState(r)
		k.Key, k.KeyBase64 = recordjson.TextOrBase64(r.Key)
		if len(r.Payload) > 0 {
			k.Payload, k.PayloadBase64 = recordjson.TextOrBase64(r.Payload)
		}
	}
	return term.WriteJSON(w, map[string][]recordjson.ListedKey{"keys": keys})
}
