package dev

import (
	"bufio"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

// startDev runs dev as a child process and returns the address that it prints.
func startDev(t *testing.T, args ...string) (*exec.Cmd, string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "evenkeel", append([]string{"dev", "--port", "0"}, args...)...)
	cmd.Stderr = new(strings.Builder)
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Wait() })
	addr, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		t.Fatalf("dev printed no address: %v, %v: %v", err, cmd.Wait(), cmd.Stderr)
	}
	return cmd, strings.TrimSpace(addr)
}

func TestDevServesUntilSignalled(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send these signals")
	}
	for _, test := range []struct {
		signal              os.Signal
		args, topics        []string
		brokers, partitions int
	}{
		{os.Interrupt, nil, []string{"demo"}, 3, 12},
		{syscall.SIGTERM, []string{"--brokers", "5", "-t", "a", "-t", "b", "--partitions", "2"}, []string{"a", "b"}, 5, 2},
	} {
		t.Run(test.signal.String(), func(t *testing.T) {
			cmd, addr := startDev(t, test.args...)
			client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.DisableClientMetrics())
			if err != nil {
				t.Fatal(err)
			}
			defer client.Close()
			got, err := kadm.NewClient(client).Metadata(t.Context())
			if err != nil || len(got.Brokers) != test.brokers || len(got.Topics) != len(test.topics) {
				t.Fatalf("got %+v, %v", got, err)
			}
			for _, topic := range test.topics {
				if n := len(got.Topics[topic].Partitions); n != test.partitions {
					t.Errorf("topic %s has %d partitions", topic, n)
				}
			}
			if err := cmd.Process.Signal(test.signal); err != nil {
				t.Fatal(err)
			}
			if err := cmd.Wait(); err != nil {
				t.Errorf("dev ended with %v", err)
			}
			if hint := "produce -b " + addr + " -t " + test.topics[0]; !strings.Contains(cmd.Stderr.(*strings.Builder).String(), hint) {
				t.Errorf("want %q on stderr, got %v", hint, cmd.Stderr)
			}
		})
	}
}

func TestDevNamesATakenPort(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	_, port, _ := net.SplitHostPort(taken.Addr().String())
	clitest.Run(t, "", "dev", "--port", port).WantStatus(term.ExitFailed).WantStderr(port, "is taken", "--port 0")
}

func TestDevRefusesBadFlags(t *testing.T) {
	for flag, cause := range map[string]string{
		"--port=65536":       "--port is 65536",
		"--brokers=0":        "--brokers is 0",
		"--brokers=101":      "--brokers is 101",
		"--partitions=0":     "--partitions is 0",
		"--partitions=10001": "--partitions is 10001",
		"--topic=":           "not a topic name",
		"--topic=..":         "not a topic name",
		"--topic=a b":        "not a topic name",
	} {
		clitest.Run(t, "", "dev", "--port=0", flag).WantStatus(term.ExitUsage).WantStderr(cause)
	}
}
