package cli

import (
	"runtime/debug"

	"github.com/spf13/cobra"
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
		newConsumeCommand(), newDemoCommand(), newDevCommand(), newDoctorCommand(), newHTTPCommand(), newKeysCommand(),
		newPlanCommand(), newProduceCommand(), newSkewCommand(), newSpoolCommand(), newTopCommand(), newTopicCommand(),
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
