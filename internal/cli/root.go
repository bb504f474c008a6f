package cli

import (
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/evenkeel/evenkeel/internal/cli/consume"
	"github.com/evenkeel/evenkeel/internal/cli/demo"
	"github.com/evenkeel/evenkeel/internal/cli/dev"
	"github.com/evenkeel/evenkeel/internal/cli/doctor"
	"github.com/evenkeel/evenkeel/internal/cli/group"
	"github.com/evenkeel/evenkeel/internal/cli/http"
	"github.com/evenkeel/evenkeel/internal/cli/keys"
	"github.com/evenkeel/evenkeel/internal/cli/plan"
	"github.com/evenkeel/evenkeel/internal/cli/produce"
	"github.com/evenkeel/evenkeel/internal/cli/redrive"
	"github.com/evenkeel/evenkeel/internal/cli/sidecar"
	"github.com/evenkeel/evenkeel/internal/cli/skew"
	"github.com/evenkeel/evenkeel/internal/cli/spool"
	"github.com/evenkeel/evenkeel/internal/cli/top"
	"github.com/evenkeel/evenkeel/internal/cli/topic"
)

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "evenkeel",
		Short: "Keep keyed Kafka traffic even and flowing",
		Long: `evenkeel keeps keyed Kafka traffic even and flowing.

Data goes to stdout; progress and summaries go to stderr.
Exit status: 0 done; 1 failed, undelivered or a finding; 2 wrong usage.`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		consume.Command(), demo.Command(), dev.Command(), doctor.Command(), group.Command(), http.Command(), keys.Command(),
		plan.Command(), produce.Command(), redrive.Command(),
		sidecar.Command(), skew.Command(), spool.Command(), top.Command(), topic.Command(),
	)
	return root
}

// version is the module's tag or, between tags, its commit as a pseudo-version.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
