package flags

import (
	"errors"
	"fmt"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
)

// SpoolAdvice says what a closed producer has left in its spool, and what to do
// about each kind. It is nil if nothing is left.
func (f *Cluster) SpoolAdvice(stats evenkeel.Stats, dir string) error {
	var problems []error
	say := func(format string, args ...any) { problems = append(problems, fmt.Errorf(format, args...)) }
	if stats.SpoolDamage > 0 {
		say("the spool was unreadable in %s; the damaged files are kept in %s", term.Count(stats.SpoolDamage, "place"), dir)
	}
	if stats.SetAside > 0 {
		say("%s set aside in %s, which Kafka refused. To see why, run:\n%s\nOnce that is put right (--new-time cures a timestamp), %s",
			term.Count(stats.SetAside, "record"), dir, shellescape.QuoteCommand([]string{"evenkeel", "spool", "inspect", dir}), f.howToSend("resend", dir))
	}
	if stats.Stranded > 0 {
		say("%s in %s for a topic that was deleted. To print what the spool holds, run:\n%s\nOnce a topic of that name exists (--to names another), %s",
			term.Count(stats.Stranded, "record"), dir, shellescape.QuoteCommand([]string{"evenkeel", "spool", "inspect", "--records", dir}), f.howToSend("resend", dir))
	}
	if waiting := Waiting(stats); waiting > 0 {
		say("%s waiting in %s. When the cluster is well, %s", term.Count(waiting, "record"), dir, f.howToSend("drain", dir))
	}
	return errors.Join(problems...)
}

// Waiting counts the spooled records that the next producer will send.
func Waiting(stats evenkeel.Stats) int64 { return stats.Spooled - stats.Stranded - stats.SetAside }

// howToSend repeats no -X, which may be a secret.
func (f *Cluster) howToSend(verb, dir string) string {
	command := []string{"evenkeel", "spool", verb, dir}
	if len(f.Brokers) > 0 || f.file == "" {
		command = append(command, "-b", strings.Join(f.loaded.Brokers(), ","))
	}
	if f.file != "" {
		command = append(command, "-F", f.file)
	}
	how := "send them with:"
	if len(f.Overrides) > 0 {
		how = "send them with this, and any -X options that the connection needs:"
	}
	return how + "\n" + shellescape.QuoteCommand(command)
}
