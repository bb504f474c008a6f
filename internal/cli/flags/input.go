package flags

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/input"
)

// Input are the flags of every command that reads records from files.
type Input struct {
	delimiter   string
	KeyFields   []string
	format      string
	stripQuery  bool
	emptyIsNull bool
}

func (f *Input) Register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVarP(&f.delimiter, "key-delimiter", "K", "", "split each line into key and value at `delimiter` (\\t and \\xNN work)")
	flags.StringSliceVar(&f.KeyFields, "key", nil, "take the key from these JSON, CSV or TSV `fields`")
	flags.BoolVar(&f.stripQuery, "strip-query", false, "cut each field of --key at its first \"?\"")
	flags.StringVar(&f.format, "format", "", "`format` of the input: lines, jsonl, csv, tsv or access-log (default: by the file's name)")
	flags.BoolVarP(&f.emptyIsNull, "null-empty", "Z", false, "treat empty keys and values as null; a null value is a tombstone")
	var formats []cobra.Completion
	for _, format := range input.Formats {
		formats = append(formats, string(format))
	}
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
}

// Given reports whether the command line says anything about reading files.
func (f *Input) Given() bool {
	return f.delimiter != "" || len(f.KeyFields) > 0 || f.format != "" || f.stripQuery || f.emptyIsNull
}

// Open checks the files and returns their reader, or that of standard input if
// there are none. The caller closes it.
func (f *Input) Open(cmd *cobra.Command, files []string) (*input.Reader, error) {
	// An unset shell variable must not quietly take the keys away.
	if cmd.Flags().Changed("key-delimiter") && f.delimiter == "" || cmd.Flags().Changed("key") && len(f.KeyFields) == 0 {
		return nil, term.Usagef("-K and --key cannot be empty")
	}
	config := input.Config{
		Format:      input.Format(f.format),
		Delimiter:   UnescapeDelimiter(f.delimiter),
		StripQuery:  f.stripQuery,
		EmptyIsNull: f.emptyIsNull,
		Stdin:       cmd.InOrStdin(),
		Stop:        cmd.Context().Done(),
	}
	for _, field := range f.KeyFields {
		config.KeyFields = append(config.KeyFields, strings.TrimSpace(field))
	}
	if err := config.Validate(); err != nil {
		return nil, term.AsUsage(err)
	}
	return input.Open(files, config)
}

var delimiterEscape = regexp.MustCompile(`\\([tnr\\]|x[0-9a-fA-F]{2})`)

// UnescapeDelimiter reads the escapes that kcat allows in a delimiter.
func UnescapeDelimiter(text string) string {
	return delimiterEscape.ReplaceAllStringFunc(text, func(escape string) string {
		unescaped, _ := strconv.Unquote(`"` + escape + `"`) // Go has all of these escapes
		return unescaped
	})
}

// InputNotes are a summary's lines about input that did not give keyed records.
func InputNotes(reader *input.Reader) []string {
	var notes []string
	note := func(lines input.Tally, what string) {
		if lines.Count > 0 {
			notes = append(notes, term.Printable(fmt.Sprintf("%s %s: %s", term.Count(lines.Count, "line"), what, lines.Places())))
		}
	}
	note(reader.Unkeyed(), "with no readable key, taken as keyless")
	note(reader.Skipped(), "skipped as header, title or comment")
	return notes
}
