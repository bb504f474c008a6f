//go:build amd64 || arm64

package batch

// prefetch asks the processor to bring b into its cache, and does not wait.
// Go has no such call, and a load in its place would stall until b arrived.
//
//go:noescape
func prefetch(b []byte)
