package redrive

import (
	"cmp"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/replay"
)

// errorsShown bounds the table, since errors often hold an id or an offset.
const errorsShown = 10

const otherErrors = "(other errors)"

// result is what a run did, and its --json form.
type result struct {
	DryRun bool `json:"dry_run"`
	replay.Report
	Causes []cause `json:"causes"`
}

// cause counts the records that were sent, by why they had been given up.
type cause struct {
	Topic   string `json:"topic"`
	Group   string `json:"group"`
	Error   string `json:"error"`
	Records int64  `json:"records"`
}

func (r *result) add(letter replay.Letter) {
	found := cause{Topic: letter.Original.Topic, Group: letter.Group, Error: letter.Error, Records: 1}
	kinds := 0
	for i, c := range r.Causes {
		if c.Topic != found.Topic || c.Group != found.Group {
			continue
		}
		if c.Error == found.Error || kinds == errorsShown {
			r.Causes[i].Records++
			return
		}
		kinds++
	}
	if kinds == errorsShown {
		found.Error = otherErrors
	}
	r.Causes = append(r.Causes, found)
}

func (r result) sorted() result {
	r.Causes = append([]cause{}, r.Causes...)
	slices.SortStableFunc(r.Causes, func(a, b cause) int { return cmp.Compare(b.Records, a.Records) })
	return r
}

func (r result) String() string {
	text, verb := "", "Sent "
	if len(r.Causes) > 0 {
		table := term.NewTable("RECORDS", "TOPIC", "GROUP", "LAST ERROR").AlignRight(0)
		for _, c := range r.Causes {
			table.Row(humanize.Comma(c.Records), c.Topic, c.Group, term.Shortened(term.Printable(c.Error), 100))
		}
		text = table.String() + "\n"
	}
	if r.DryRun {
		verb = "Would send "
	}
	parts := []string{verb + term.Count(r.Sent, "record")}
	note := func(n int64, what string) {
		if n > 0 {
			parts = append(parts, humanize.Comma(n)+" "+what)
		}
	}
	note(r.SentBefore, "sent before")
	note(r.PassedOver, "passed over")
	note(r.Left, "cannot be sent")
	note(r.NotLetters, "without a dead letter's headers")
	return text + strings.Join(parts, "; ") + ".\n"
}
