package input

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Format says how a file divides into records and where their keys are.
type Format string

// The formats, as --format spells them.
const (
	FormatLines     Format = "lines"
	FormatJSONLines Format = "jsonl"
	FormatCSV       Format = "csv"
	FormatTSV       Format = "tsv"
	FormatAccessLog Format = "access-log" // in any layout, JSON too
	FormatHAR       Format = "har"
	FormatKeys      Format = "keys"
)

// Formats lists every format.
var Formats = []Format{FormatLines, FormatJSONLines, FormatCSV, FormatTSV, FormatAccessLog, FormatHAR, FormatKeys}

// Want says what a command needs of its files.
type Want int

const (
	// WantRecords takes each line, with a key where the file or the config gives one.
	WantRecords Want = iota
	// WantKeys also refuses a file without keys, and looks harder for them.
	WantKeys
	// WantRequests takes only HTTP requests, with all that is logged about them.
	WantRequests
)

// ErrNoKeys is the error of [WantKeys] for a file of which nothing says where the keys are.
var ErrNoKeys = errors.New("no keys")

// Config says how to read. The zero value lets each file's name pick its format.
type Config struct {
	Want Want

	// Describe reads all of each request, and not only its key, for [Reader.Request].
	Describe bool

	// Format overrides the files' names.
	Format Format

	// Delimiter (-K) splits each line into key and value where it first occurs.
	Delimiter string

	// KeyFields (--key) name the fields or columns that make up the key.
	KeyFields []string

	// StripQuery (--strip-query) cuts each of KeyFields at its first "?".
	StripQuery bool

	// LogFormat (--log-format) is an nginx log_format, an Apache LogFormat or a #Fields line.
	LogFormat string

	// Fields (--field) names the field that holds each of some [Parts]. An empty name turns the part off.
	Fields map[string]string

	// NoHeader (--no-header) says that a table starts with its data. Its columns are named 1, 2 and so on.
	NoHeader bool

	// EmptyIsNull (-Z) turns empty keys and values into null ones.
	EmptyIsNull bool

	// Stdin is read for the name "-", and when no file is named.
	Stdin io.Reader

	// Stop, once closed, ends the reading of pipes and terminals with ErrStopped.
	// Whole lines that were already taken from them still come out first.
	Stop <-chan struct{}

	// SearchOn looks through all of a growing file for its first request. It is for a
	// log that has had some, whose next file may begin with a flood of errors.
	SearchOn bool
}

// Validate reports settings that contradict each other.
func (c Config) Validate() error {
	switch {
	case c.Format != "" && !slices.Contains(Formats, c.Format):
		return fmt.Errorf("unknown --format %q: use lines, jsonl, csv, tsv, access-log, har or keys", c.Format)
	case c.Want == WantRequests && c.Format == FormatLines:
		return errors.New("plain lines hold no requests: use --format keys for one URL a line")
	case c.LogFormat != "" && (c.Format != "" && c.Format != FormatAccessLog || c.Delimiter != "" || c.NoHeader):
		return errors.New("--log-format describes an access log: leave out --format, -K and --no-header")
	case c.NoHeader && (c.Format != "" && !c.Format.isTable() || c.Delimiter != ""):
		return errors.New("--no-header is for CSV and TSV: leave out -K and any other --format")
	case len(c.Fields) > 0 && (c.Format == FormatLines || c.Format == FormatKeys || c.Delimiter != ""):
		return errors.New("plain lines have no fields for --field")
	case c.Delimiter != "" && len(c.KeyFields) > 0:
		return errors.New("-K and --key both say where the key is: give one of them")
	case c.Delimiter != "" && c.Format != "" && c.Format != FormatLines:
		return fmt.Errorf("-K splits plain lines: with --format %s, use --key", c.Format)
	case strings.Contains(c.Delimiter, "\n"):
		return errors.New("-K cannot hold a newline, which ends the record")
	case len(c.KeyFields) > 0 && (c.Format == FormatLines || c.Format == FormatKeys):
		return errors.New("plain lines have no fields for --key: use -K, or another --format")
	case c.StripQuery && len(c.KeyFields) == 0:
		return errors.New("--strip-query works on the fields of --key; an access log's own key has no query")
	case slices.Contains(c.KeyFields, ""):
		return errors.New("--key has an empty field name")
	case c.LogFormat == "" && len(c.Fields) == 0:
		return nil
	}
	_, err := NewRequestParser(c)
	return err
}

func (f Format) isTable() bool { return f == FormatCSV || f == FormatTSV }

// asksForRequests reports whether the user has said that the files hold requests.
func (c Config) asksForRequests() bool {
	return c.Want == WantRequests || c.LogFormat != "" || len(c.Fields) > 0
}

// logName matches access.log and access_log, and rotated ones such as access.log.2 and access.log-20240512.
var logName = regexp.MustCompile(`(\.log|access_log)([.-][\d-]+)?$`)

// FormatOf is the format that a file's name suggests, [FormatLines] if none.
func FormatOf(name string) Format {
	name = plainName(name)
	switch filepath.Ext(name) {
	case ".jsonl", ".ndjson", ".json":
		return FormatJSONLines
	case ".csv":
		return FormatCSV
	case ".tsv":
		return FormatTSV
	case ".har":
		return FormatHAR
	}
	if logName.MatchString(name) {
		return FormatAccessLog
	}
	return FormatLines
}

// formatFor settles a file's format. The content decides only where the flags and the name
// leave it open. A pipe is not waited for unless the command has no use for it without keys.
func (c Config) formatFor(name string, lines *Lines, regular bool) Format {
	format := cmp.Or(c.Format, FormatOf(name))
	switch {
	case c.Delimiter != "":
		return FormatLines
	case c.LogFormat != "":
		return FormatAccessLog
	case c.NoHeader && !format.isTable():
		return FormatCSV
	case format.isTable() || format == FormatHAR || c.Format != "" && format != FormatJSONLines:
		return format
	case c.asksForRequests():
		return FormatAccessLog
	case len(c.KeyFields) > 0 && format != FormatJSONLines:
		return formatByFirstLine(lines, format)
	case len(c.KeyFields) > 0 || format == FormatAccessLog || c.Want == WantRecords && (c.Format != "" || !regular):
		return format
	}
	return c.formatByContent(lines, format)
}

// formatByFirstLine is for --key, when the name leaves the form of the fields open.
func formatByFirstLine(lines *Lines, format Format) Format {
	if format == FormatLines {
		format = FormatCSV
	}
	parser, _ := NewRequestParser(Config{})
	sample(lines, func(line []byte) bool {
		if bytes.TrimLeft(line, " \t\r")[0] == '{' {
			format = FormatJSONLines
		} else if found := parser.parse(line); found == foundRequest || found == foundDirective {
			format = FormatAccessLog
		}
		return true
	})
	return format
}

// glance is how many lines may show that a file which could be sent as it is holds requests.
const glance = 100

// formatByContent finds a log by a request that has its method: an order with a "url" is none.
// Lines are taken for keys only if they have no byte that could part two fields.
func (c Config) formatByContent(lines *Lines, format Format) Format {
	parser, _ := NewRequestParser(Config{})
	bare, shown := c.Want == WantKeys && format == FormatLines, 0
	sample(lines, func(line []byte) bool {
		if r := parser.Parse(line); r != nil && (r.Method != nil || parser.plan.layout.name != "JSON") {
			format, bare = FormatAccessLog, false
		}
		_, afterScheme, isURL := bytes.Cut(line, []byte("://"))
		if isURL && !bytes.ContainsAny(line[:len(line)-len(afterScheme)-len("://")], ":/ \t,;|=\"") {
			line = afterScheme
		}
		bare = bare && !bytes.ContainsAny(line, " \t,;|:\"{\x00")
		shown++
		return format == FormatAccessLog || c.Want == WantRecords && shown == glance
	})
	if bare || shown == 0 && c.Want == WantKeys {
		return FormatKeys
	}
	return format
}
