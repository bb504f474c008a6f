package term

import "github.com/dustin/go-humanize"

// Count reads like "1 record" or "1,200 records".
func Count[N int | int16 | int32 | int64](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}
