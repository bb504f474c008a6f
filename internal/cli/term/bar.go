package term

import (
	"math"
	"strings"
)

// Bar draws value in eighths of a cell, on a scale where full takes width
// cells. Any value above zero shows.
func Bar(value, full float64, width int) string {
	if !(value > 0 && full > 0) || width <= 0 {
		return ""
	}
	eighths := max(1, int(math.Round(min(value/full, 1)*float64(8*width))))
	parts := [...]string{"", "▏", "▎", "▍", "▌", "▋", "▊", "▉"}
	return strings.Repeat("█", eighths/8) + parts[eighths%8]
}
