package http

import (
	"bufio"
	"bytes"
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/httprules"
	"github.com/evenkeel/evenkeel/internal/recordjson"
	"github.com/evenkeel/evenkeel/internal/shell"
)

type listedRule struct {
	recordjson.ListedKey
	Method      string                `json:"method,omitempty"`
	StoredUnder string                `json:"stored_under,omitempty"` // if that is not the key
	Samples     int                   `json:"samples"`
	Fields      []httprules.RuleField `json:"fields"`

	key string
}

func newHTTPRulesCommand() *cobra.Command {
	var named flags.Releases
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "rules [PREFIX...]",
		Short: "List the rules that extractors have learned",
		Long: `List the rules that extractors have learned, for all keys or for those that
start with a prefix.

Each method of a key has its own rule. The first is stored under the key, and
the others under a name that the list gives. To have a rule learned again, run
this with that key or name:
  evenkeel keys release -b BROKERS -t TOPIC --payload '' KEY`,
		Example: `  evenkeel http rules -b localhost:9092 -t http
  evenkeel http rules -b localhost:9092 -t http --json api.example.com/v1/`,
		RunE: func(cmd *cobra.Command, prefixes []string) error {
			releases, err := named.List(cmd)
			if err != nil {
				return err
			}
			rules := listRules(releases, prefixes)
			if asJSON {
				return term.WriteJSON(cmd.OutOrStdout(), map[string][]listedRule{"rules": rules})
			}
			fmt.Fprintln(cmd.ErrOrStderr(), term.Count(int64(len(rules)), "rule"))
			return writeRules(cmd.OutOrStdout(), rules)
		},
	}
	named.Register(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// listRules takes releases in the order of their keys, and gives a key's rules together.
func listRules(releases []evenkeel.Release, prefixes []string) []listedRule {
	rules := []listedRule{}
	for _, r := range releases {
		rule, ok := httprules.ParseRule(r.Payload)
		if !ok {
			continue
		}
		key := rule.Key(string(r.Key))
		if len(prefixes) > 0 && !slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(key, p) }) {
			continue
		}
		listed := listedRule{Method: rule.Method, Samples: rule.Samples, Fields: rule.Fields, key: key}
		if key != string(r.Key) {
			listed.StoredUnder = string(r.Key)
			// Only the key itself can be pinned or spread.
			if i, found := slices.BinarySearchFunc(releases, []byte(key), func(r evenkeel.Release, key []byte) int { return bytes.Compare(r.Key, key) }); found {
				r = releases[i]
			}
		}
		listed.State = recordjson.ReleaseState(r)
		listed.Key, listed.KeyBase64 = recordjson.TextOrBase64([]byte(key))
		rules = append(rules, listed)
	}
	slices.SortFunc(rules, func(a, b listedRule) int { return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.Method, b.Method)) })
	return rules
}

func writeRules(w io.Writer, rules []listedRule) error {
	out := bufio.NewWriter(w)
	for i, rule := range rules {
		if i > 0 {
			fmt.Fprintln(out)
		}
		about := cmp.Or(rule.Method, "any method") + ", " + rule.State + ", " + term.Count(int64(rule.Samples), "sample")
		if rule.StoredUnder != "" {
			about += ", stored under " + shell.Quote(rule.StoredUnder)
		}
		fmt.Fprintln(out, term.Printable(rule.key+" ("+about+")"))
		fields := term.NewTable()
		for _, f := range rule.Fields {
			presence := "optional"
			if f.Always {
				presence = "always"
			}
			fields.Row("", presence, string(f.Type), f.Name)
		}
		fmt.Fprint(out, fields)
	}
	return out.Flush()
}
