//go:build !amd64 && !arm64

package batch

func prefetch([]byte) {}
