//go:build !unix

package follow

import "io/fs"

// inodeOf has none to give, so files are known by their fingerprints alone.
func inodeOf(fs.FileInfo) uint64 { return 0 }
