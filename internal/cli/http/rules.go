package http

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel/internal/cli/flags"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/httprules"
	"github.com/evenkeel/evenkeel/internal/recordjson"
)

type listedRule struct {
	recordjson.ListedKey
	Samples int                   `json:"samples"`
	Fields  []httprules.RuleField `json:"fields"`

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

To have a key's rule learned again, run:
  evenkeel keys release -b BROKERS -t TOPIC --payload '' KEY`,
		Example: `  evenkeel http rules -b localhost:9092 -t http
  evenkeel http rules -b localhost:9092 -t http --json api.example.com/v1/`,
		RunE: func(cmd *cobra.Command, prefixes []string) error {
			releases, err := named.List(cmd)
			if err != nil {
				return err
			}
			rules := []listedRule{}
			for _, r := range releases {
				key := string(r.Key)
				if len(prefixes) > 0 && !slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(key, p) }) {
					continue
				}
				if rule, ok := httprules.ParseRule(r.Payload); ok {
					listed := listedRule{ListedKey: recordjson.ListedKey{State: recordjson.ReleaseState(r)}, Samples: rule.Samples, Fields: rule.Fields, key: key}
					listed.Key, listed.KeyBase64 = recordjson.TextOrBase64(r.Key)
					rules = append(rules, listed)
				}
			}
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

func writeRules(w io.Writer, rules []listedRule) error {
	out := bufio.NewWriter(w)
	for i, rule := range rules {
		if i > 0 {
			fmt.Fprintln(out)
		}
		fmt.Fprintf(out, "%s (%s, %s)\n", term.Printable(rule.key), rule.State, term.Count(int64(rule.Samples), "sample"))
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
