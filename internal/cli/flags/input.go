package flags

import (
	"errors"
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
	// Want is set before Register. A reader of requests has no flags for keys.
	Want input.Want
	// Describe is as in input.Config.
	Describe bool

	delimiter   string
	KeyFields   []string
	format      string
	logFormat   string
	fields      map[string]string
	noHeader    bool
	stripQuery  bool
	emptyIsNull bool
}

func (f *Input) Register(cmd *cobra.Command) {
	flags := cmd.Flags()
	var formats []cobra.Completion
	for _, format := range input.Formats {
		if format != input.FormatLines || f.Want != input.WantRequests {
			formats = append(formats, string(format))
		}
	}
	flags.StringVar(&f.format, "format", "", "`format` of the input: "+strings.Join(formats, ", ")+" (default: by the file's name and content)")
	_ = cmd.RegisterFlagCompletionFunc("format", cobra.FixedCompletions(formats, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	flags.StringVar(&f.logFormat, "log-format", "", "the log's nginx log_format or Apache LogFormat, as `text` in single quotes")
	flags.StringToStringVar(&f.fields, "field", nil, "field or column that holds a part of the request, as `part=name`; may be repeated")
	flags.BoolVar(&f.noHeader, "no-header", false, "the table has no header: name its columns 1, 2 and so on")
	if f.Want == input.WantRequests {
		return
	}
	flags.StringVarP(&f.delimiter, "key-delimiter", "K", "", "split each line into key and value at `delimiter` (\\t and \\xNN work)")
	flags.StringSliceVar(&f.KeyFields, "key", nil, "take the key from these `fields` of JSON, a table or a log")
	flags.BoolVar(&f.stripQuery, "strip-query", false, "cut each field of --key at its first \"?\"")
	flags.BoolVarP(&f.emptyIsNull, "null-empty", "Z", false, "treat empty keys and values as null; a null value is a tombstone")
}

// Given reports whether the command line says anything about reading files.
func (f *Input) Given() bool {
	return f.delimiter+f.format+f.logFormat != "" || len(f.KeyFields)+len(f.fields) > 0 || f.noHeader || f.stripQuery || f.emptyIsNull
}

// Config is what the flags say. Its errors are those of usage.
func (f *Input) Config(cmd *cobra.Command) (input.Config, error) {
	// An unset shell variable must not quietly take the keys away.
	changed := cmd.Flags().Changed
	if changed("key-delimiter") && f.delimiter == "" || changed("key") && len(f.KeyFields) == 0 {
		return input.Config{}, term.Usagef("-K and --key cannot be empty")
	}
	if changed("log-format") && f.logFormat == "" {
		return input.Config{}, term.Usagef("--log-format cannot be empty: put it in single quotes, or the shell takes each $name away")
	}
	config := input.Config{
		Want:        f.Want,
		Describe:    f.Describe,
		Format:      input.Format(f.format),
		Delimiter:   UnescapeDelimiter(f.delimiter),
		StripQuery:  f.stripQuery,
		LogFormat:   f.logFormat,
		Fields:      f.fields,
		NoHeader:    f.noHeader,
		EmptyIsNull: f.emptyIsNull,
		Stdin:       cmd.InOrStdin(),
		Stop:        cmd.Context().Done(),
	}
	for _, field := range f.KeyFields {
		config.KeyFields = append(config.KeyFields, strings.TrimSpace(field))
	}
	if err := config.Validate(); err != nil {
		return input.Config{}, term.AsUsage(err)
	}
	return config, nil
}

// Open checks the files and returns their reader, or that of standard input if
// there are none. The caller closes it.
func (f *Input) Open(cmd *cobra.Command, files []string) (*input.Reader, error) {
	config, err := f.Config(cmd)
	if err != nil {
		return nil, err
	}
	reader, err := input.Open(files, config)
	if errors.Is(err, input.ErrNoKeys) {
		err = term.AsUsage(err)
	}
	return reader, err
}

var delimiterEscape = regexp.MustCompile(`\\([tnr\\]|x[0-9a-fA-F]{2})`)

// UnescapeDelimiter reads the escapes that kcat allows in a delimiter.
func UnescapeDelimiter(text string) string {
	return delimiterEscape.ReplaceAllStringFunc(text, func(escape string) string {
		unescaped, _ := strconv.Unquote(`"` + escape + `"`) // Go has all of these escapes
		return unescaped
	})
}

// InputRead is what has been read, by an input.Reader or from followed files.
type InputRead interface {
	Want() input.Want
	Layouts() []string
	Unkeyed() input.Tally
	Skipped() input.Tally
	Damaged() input.Tally
}

// InputNotes are a summary's lines about the input: its layouts, and what did not give keyed records.
func InputNotes(reader InputRead) []string {
	var notes []string
	if layouts := reader.Layouts(); len(layouts) > 0 {
		notes = append(notes, "read as: "+strings.Join(layouts, "; "))
	}
	note := func(lines input.Tally, what string) {
		if lines.Count > 0 {
			notes = append(notes, term.Printable(fmt.Sprintf("%s %s: %s", term.Count(lines.Count, "line"), what, lines.Places())))
		}
	}
	note(reader.Unkeyed(), "with no readable key, taken as keyless")
	if reader.Want() == input.WantRequests {
		note(reader.Skipped(), "with no request, left out")
	} else {
		note(reader.Skipped(), "skipped as header, title or comment")
	}
	return notes
}
