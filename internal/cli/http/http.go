// Package http holds the commands of the HTTP pipeline: ship, extract and rules.
package http

import "github.com/spf13/cobra"

func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "http",
		Short: "Ship HTTP requests, learn each URL's rule, and extract typed records",
		Long: `Ship HTTP requests, learn each URL's rule, and extract typed records.

ship keys requests by host and path, so that one extractor sees all of a URL's
samples. Once extract has learned the URL's rule, it releases the key, and ship
pours that URL into the emptiest partitions.`,
		Example: `  evenkeel http extract -b localhost:9092 -t http -g extractors > requests.jsonl &
  evenkeel http ship -b localhost:9092 -t http access.log
  evenkeel http rules -b localhost:9092 -t http`,
	}
	cmd.AddCommand(newHTTPExtractCommand(), newHTTPRulesCommand(), newHTTPShipCommand())
	return cmd
}
