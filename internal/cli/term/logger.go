package term

import (
	"context"
	"io"
	"log/slog"
	"slices"
	"strings"
)

// NewLogger prints each event at Info or above as one line in plain words:
//
//	warning: lane stalled (topic orders, partition 3)
func NewLogger(stderr io.Writer) *slog.Logger { return newLogger(stderr, slog.LevelInfo) }

// NewQuietLogger is NewLogger for warnings and errors alone.
func NewQuietLogger(stderr io.Writer) *slog.Logger { return newLogger(stderr, slog.LevelWarn) }

func newLogger(stderr io.Writer, least slog.Level) *slog.Logger {
	h := plainHandler{w: stderr, least: least}
	if IsTerminal(stderr) {
		h.start = ClearLine
	}
	return slog.New(h)
}

type plainHandler struct {
	w       io.Writer
	least   slog.Level
	start   string // erases a progress line
	group   string
	details []string
}

func (h plainHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= h.least }

func (h plainHandler) Handle(_ context.Context, record slog.Record) error {
	line := record.Message
	switch {
	case record.Level >= slog.LevelError:
		line = "error: " + line
	case record.Level >= slog.LevelWarn:
		line = "warning: " + line
	}
	for attr := range record.Attrs {
		h = h.with(attr)
	}
	if len(h.details) > 0 {
		line += " (" + strings.Join(h.details, ", ") + ")"
	}
	_, err := io.WriteString(h.w, h.start+Printable(line)+"\n")
	return err
}

func (h plainHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	for _, attr := range attrs {
		h = h.with(attr)
	}
	return h
}

func (h plainHandler) WithGroup(name string) slog.Handler {
	h.group += name + " "
	return h
}

func (h plainHandler) with(attr slog.Attr) plainHandler {
	h.details = append(slices.Clip(h.details), h.group+attr.Key+" "+attr.Value.Resolve().String())
	return h
}
