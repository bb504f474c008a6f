package soak

import (
	"bufio"
	"context"
	"embed"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
)

// A driver takes a topic and then properties. It reads a key, a space and a
// value from each line, and prints the line's number with its partition and offset,
// or with "failed" and the cause.
//
//go:embed drivers
var drivers embed.FS

func (r *run) buildDrivers() error {
	if err := os.CopyFS(r.Dir, drivers); err != nil {
		return err
	}
	jars, err := kafkatest.Classpath("")
	if err != nil {
		return err
	}
	for _, argv := range [][]string{
		{"cc", "-O2", "-pthread", "-o", "send", "send.c", "-l:librdkafka.so.1"},
		{"javac", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", "-proc:none", "-XDstringConcat=inline", "-cp", jars, "Send.java"},
	} {
		build := exec.Command(argv[0], argv[1:]...)
		build.Dir = filepath.Join(r.Dir, "drivers")
		if printed, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("the soak needs a JDK, a C compiler and librdkafka: %s: %w\n%s", argv[0], err, printed)
		}
	}
	return nil
}

// driver is idempotent and never gives up, so any failure is the sidecar's.
func (r *run) driver(client int, address string) []string {
	common := []string{
		topic, "bootstrap.servers=" + address, "enable.idempotence=true", "delivery.timeout.ms=900000",
		fmt.Sprint("linger.ms=", r.setup.linger().Milliseconds()), "metadata.max.age.ms=5000", "reconnect.backoff.max.ms=1000",
	}
	dir := filepath.Join(r.Dir, "drivers")
	if (client == spoolingStock) == r.setup.JavaSpools {
		java := []string{
			"java", "-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Dorg.slf4j.simpleLogger.showDateTime=true",
			"-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS", "-cp", dir + string(os.PathListSeparator) + r.cluster.Classpath(), "Send",
		}
		return append(append(java, common...), "max.block.ms=900000")
	}
	return append(append([]string{filepath.Join(dir, "send")}, common...),
		"compression.type=lz4", "message.max.bytes=1040000", "topic.metadata.refresh.interval.ms=3000")
}

// drive is the application of a stock client.
func (c *child) drive(ctx context.Context) error {
	cmd := exec.Command(c.Driver[0], c.Driver[1:]...)
	input, inputErr := cmd.StdinPipe()
	answers, childEnd, pipeErr := os.Pipe()
	if err := errors.Join(inputErr, pipeErr); err != nil {
		return err
	}
	cmd.Stdout, cmd.Stderr = childEnd, os.Stderr
	driver, err := kafkatest.StartChild(cmd)
	if err = errors.Join(err, childEnd.Close()); err != nil {
		return err
	}
	working, ctx := errgroup.WithContext(ctx)
	working.Go(func() error {
		err := c.hear(answers)
		if err != nil {
			_ = driver.Kill()
		}
		return errors.Join(err, driver.Err())
	})
	working.Go(func() error { return errors.Join(c.feed(ctx, input), input.Close()) })
	if err := working.Wait(); err != nil {
		return err
	}
	c.note(history.Closed, 0)
	return nil
}

func (c *child) feed(ctx context.Context, input io.Writer) error {
	lines, line := bufio.NewWriterSize(input, 64<<10), []byte{}
	return c.pace(ctx, func(id history.ID, _ int) (int, error) {
		line = append(append(line[:0], c.scenario.Key(id).Append(line[:0])...), ' ')
		line = append(c.scenario.Value(line, id), '\n')
		c.note(history.Accepted, uint64(id))
		_, err := lines.Write(line)
		return 1, err
	}, lines.Flush)
}

func (c *child) hear(answers io.Reader) error {
	lines, lastFailure := bufio.NewScanner(answers), ""
	for lines.Scan() {
		fields := strings.SplitN(lines.Text(), " ", 3)
		number, err := strconv.Atoi(fields[0])
		if err != nil || len(fields) != 3 {
			return fmt.Errorf("the stock client says: %s", lines.Text())
		}
		id := uint64(history.NewID(c.Client, c.Life, number))
		partition, partitionErr := strconv.Atoi(fields[1])
		offset, offsetErr := strconv.ParseInt(fields[2], 10, 64)
		if partitionErr == nil && offsetErr == nil {
			c.noteAt(history.Acknowledged, id, int32(partition), offset)
			continue
		}
		if c.note(history.Unknown, id); fields[2] != lastFailure {
			lastFailure = fields[2]
			slog.Warn("a record has failed", "id", id, "cause", lastFailure)
		}
	}
	return lines.Err()
}
