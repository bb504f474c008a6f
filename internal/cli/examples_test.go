//go:build unix

package cli

import (
	"bufio"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

// codeBlocks returns a doc's blocks of one language.
func codeBlocks(t *testing.T, doc, language string) (blocks []string) {
	text, err := os.ReadFile(filepath.Join("..", "..", "docs", doc))
	if err != nil {
		t.Fatal(err)
	}
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(string(text), -1) {
		blocks = append(blocks, match[1])
	}
	if len(blocks) == 0 {
		t.Fatalf("%s has no %s", doc, language)
	}
	return blocks
}

// examplePrelude makes consume end by itself, where a user would press Ctrl-C.
const examplePrelude = `set -e
evenkeel() {
	if [ "$1" = consume ]; then command evenkeel "$@" -e; else command evenkeel "$@"; fi
}
`

func TestTheExamplesForConsumingAndReplayRun(t *testing.T) {
	c := clitest.Embedded(t)
	c.Create(1, nil, "orders", "orders-dead", "copy", "demo", "http")
	c.Put("orders", kgo.KeyStringRecord("user-1", "paid"))
	accept := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	plain, secured := httptest.NewServer(accept), httptest.NewTLSServer(accept)
	defer plain.Close()
	defer secured.Close()

	dir := t.TempDir()
	for name, text := range map[string]string{
		"bill": "#!/bin/sh\n", "client.properties": "bootstrap.servers=" + c.Brokers[0], "orders.jsonl": `{"customer":{"id":7}}`,
		"access.log.gz": `10.0.0.1 - - [01/Jan/2026:00:00:00 +0000] "GET / HTTP/1.1" 200 5`,
		"ca.pem":        string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secured.Certificate().Raw})),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	var scripts []string
	for _, path := range []string{"produce", "consume", "redrive", "group", "group move"} {
		command, _, _ := newRootCommand().Find(strings.Fields(path))
		scripts = append(scripts, command.Example)
	}
	local := strings.NewReplacer("localhost:9092", c.Brokers[0], "http://localhost:8080", plain.URL, "https://billing.internal", secured.URL)
	for _, script := range slices.Concat(scripts, codeBlocks(t, "push.md", "sh"), codeBlocks(t, "replay.md", "sh")) {
		shell := exec.CommandContext(t.Context(), "sh", "-c", examplePrelude+local.Replace(script))
		shell.Dir, shell.Env = dir, append(os.Environ(), "TOKEN=secret", "GORACE=atexit_sleep_ms=0")
		if output, err := shell.CombinedOutput(); err != nil {
			t.Errorf("%s\n%v: %s", script, err, output)
		}
	}
}

func TestThePythonServiceOfTheDocsLearnsAndReleases(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("python3 is not installed")
	}
	service := exec.Command("python3", "-c", strings.Replace(codeBlocks(t, "push.md", "python")[0], "8080", "0", 1))
	stdout, _ := service.StdoutPipe()
	if err := service.Start(); err != nil {
		t.Fatal(err)
	}
	defer func() { _, _ = service.Process.Kill(), service.Wait() }()
	printed := bufio.NewScanner(stdout)
	printed.Scan()
	port := strings.TrimPrefix(printed.Text(), "listening on port ")

	c := clitest.Embedded(t)
	c.Create(1, nil, "orders")
	c.Pipe("a b:1\na b:123\na b:12\na b:12345\n", "produce -t orders -K:").WantStatus(0)
	c.Do("consume -t orders -e --outage-timeout 5s --parallel-released --post", "http://127.0.0.1:"+port).WantStatus(0)
	c.Do("keys list -t orders").WantStdout("a b\t3\n")
	_ = service.Process.Kill()
	if printed.Scan(); printed.Text() != "a b: 5 bytes, usually up to 3" {
		t.Errorf("the service printed %q", printed.Text())
	}
}
