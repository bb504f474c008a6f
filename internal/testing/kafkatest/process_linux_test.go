package kafkatest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestFrozenChildDiesWithItsKilledParent(t *testing.T) {
	const role = "KAFKATEST_PARENT"
	if os.Getenv(role) != "" {
		sleep := exec.Command("sleep", "60")
		sleep.Stdout = os.Stdout
		child, err := startProcess(sleep)
		if err != nil || child.freeze() != nil {
			t.Fatal("no frozen child", err)
		}
		fmt.Println(child.Pid)
		<-child.exited
		return
	}
	parent := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	parent.Env = append(os.Environ(), role+"=1")
	pipe, err := parent.StdoutPipe()
	if err == nil {
		err = parent.Start()
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = parent.Wait() }()
	stdout := bufio.NewReader(pipe)
	var child int
	if _, err := fmt.Fscanln(stdout, &child); err != nil {
		t.Fatal(err)
	}
	_ = parent.Process.Kill()

	// The pipe ends only when the child, which shares it, is gone too.
	_ = pipe.(*os.File).SetReadDeadline(time.Now().Add(30 * time.Second))
	if _, err := io.ReadAll(stdout); err != nil {
		_ = syscall.Kill(child, syscall.SIGKILL)
		t.Fatalf("the child outlived its parent: %v", err)
	}
}

func TestMissingToolsAreNamed(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("PATH", bin)
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	for _, tool := range []string{"Java", "Maven"} {
		if _, err := Start(Config{}); err == nil || !strings.Contains(err.Error(), "needs "+tool) {
			t.Errorf("without %s: %v", tool, err)
		}
		if err := os.WriteFile(bin+"/java", nil, 0o700); err != nil {
			t.Fatal(err)
		}
	}
}
