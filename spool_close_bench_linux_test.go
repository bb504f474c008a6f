package evenkeel_test

import (
	"context"
	"io/fs"
	"log/slog"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/keeltest"
)

// BenchmarkCloseWith5000PartitionsSpooling gives Close one second, while every
// broker is dead and each partition has records to save. Some partitions have
// been spooling for a while, or none has begun.
func BenchmarkCloseWith5000PartitionsSpooling(b *testing.B) {
	for _, outage := range []time.Duration{0, 5 * time.Second} {
		b.Run("outage="+outage.String(), func(b *testing.B) {
			const partitions = 5000
			c, dir := keeltest.New(b, keeltest.Config{Topics: map[string]int32{"wide": partitions}}), b.TempDir()
			p, err := evenkeel.NewProducer(b.Context(), evenkeel.ProducerConfig{Brokers: c.Addrs(), SpoolDir: dir, Logger: slog.New(slog.DiscardHandler)})
			mustSucceed(b, err)
			_, err = p.Partitions(b.Context(), "wide")
			mustSucceed(b, err)
			for id := range c.Addrs() {
				c.Kill(int32(id))
			}
			for _, pause := range []time.Duration{outage, 0} {
				for partition := range int32(partitions) {
					mustSucceed(b, p.Send(b.Context(), evenkeel.Record{Topic: "wide", Partition: evenkeel.To(partition), Value: make([]byte, 200)}))
				}
				time.Sleep(pause)
			}
			ctx, cancel := context.WithTimeout(b.Context(), time.Second)
			defer cancel()
			start := time.Now()
			mustSucceed(b, p.Close(ctx))
			b.ReportMetric(float64(time.Since(start).Milliseconds()), "close-ms")

			var used int64
			mustSucceed(b, filepath.Walk(dir, func(_ string, info fs.FileInfo, err error) error {
				if err == nil {
					used += info.Sys().(*syscall.Stat_t).Blocks * 512
				}
				return err
			}))
			b.ReportMetric(float64(p.Stats().Spooled), "spooled")
			b.ReportMetric(float64(p.Stats().SpoolBytes)/1e6, "counted-MB")
			b.ReportMetric(float64(used)/1e6, "used-MB")
		})
	}
}
