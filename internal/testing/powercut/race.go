package powercut

import (
	"runtime/debug"
	"slices"
)

// UnderRaceDetector reports whether this binary has it. It makes a sweep ten
// times slower, so CI runs the whole sweeps without it.
func UnderRaceDetector() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
