//go:build unix

package cli

import (
	"bufio"
	"compress/gzip"
	"context"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/testcert"
	"github.com/evenkeel/evenkeel/keeltest"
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

// examplePrelude ends what a user would end with Ctrl-C, shortens waits, and
// keeps servers on free ports of the loopback address. The demo and the steps
// of installing have tests of their own, so of the demo only the flags are tried.
const examplePrelude = `set -e -o pipefail
serve() {
	local said=$(mktemp -p .) pid
	"$EVENKEEL" "$@" >"$said" 2>&1 & pid=$!
	while ! grep -Eq '^127|^edge|metrics are at|^following' "$said" && kill -0 $pid; do sleep 0.02; done
	kill $pid; wait $pid || { cat "$said"; false; }
}
evenkeel() {
	case " $* " in
	" consume "* | " http extract "*) "$EVENKEEL" "$@" -e ;;
	*" --follow "*) serve "$@" ;;
	" dev "*) serve "$@" --port 0 ;;
	" sidecar "*) serve "$@" --listen 127.0.0.1:0 ;;
	" top "*" --metrics "*) serve "$@" --metrics 0 --interval 100ms ;;
	" top "*) "$EVENKEEL" "$@" --interval 100ms ;;
	*" --metrics "*) "$EVENKEEL" "$@" --metrics 0 ;;
	" demo "*) "$EVENKEEL" "$@" --help ;;
	" doctor "*) { "$EVENKEEL" "$@" --sample 1ms || [ $? = 1 ]; } | grep -i 'findings in' ;;
	" plan "*" --measure "*) "$EVENKEEL" "$@" --yes --max-bytes 10kB ;;
	*) "$EVENKEEL" "$@" ;;
	esac
}
go() { :; }
kubectl() { echo "[pod/web-1/nginx] $(cat access.log)"; }
`

// examplePath holds the only programs that an example can run. Any other
// might reach a service that the machine's user has set up.
func examplePath(t *testing.T) string {
	dir := t.TempDir()
	for _, tool := range strings.Fields("sh cat grep head xargs mktemp sleep jq kcat evenkeel") {
		if path, err := exec.LookPath(tool); err == nil {
			if err := os.Symlink(path, filepath.Join(dir, tool)); err != nil {
				t.Fatal(err)
			}
		}
	}
	return dir
}

// examples returns the scripts of the help and the docs, by where they stand.
func examples(t *testing.T) map[string]string {
	scripts := map[string]string{}
	var walk func(*cobra.Command)
	walk = func(command *cobra.Command) {
		if command.Example != "" {
			scripts["help of "+command.CommandPath()] = command.Example
		}
		if lines := regexp.MustCompile(`(?m)^  evenkeel .*`).FindAllString(command.Long, -1); lines != nil {
			scripts["text of "+command.CommandPath()] = strings.Join(lines, "\n")
		}
		for _, sub := range command.Commands() {
			walk(sub)
		}
	}
	walk(newRootCommand())
	docs, _ := filepath.Glob("../../docs/*.md")
	// An example is a block, a line after a prompt, or a command in a sentence that names a cluster.
	example := regexp.MustCompile("(?ms)```sh\n(.*?)```|^\\$ (evenkeel [^\n]*)|`(evenkeel [^`\n]* -b [^`\n]*)`")
	calls := regexp.MustCompile(`(?m)(^|\| )evenkeel `)
	for _, doc := range append(docs, "../../README.md") {
		text, err := os.ReadFile(doc)
		if err != nil {
			t.Fatal(err)
		}
		for i, match := range example.FindAllStringSubmatch(string(text), -1) {
			if script := strings.Join(match[1:], ""); calls.MatchString(script) {
				scripts[fmt.Sprint(filepath.Base(doc), " ", i+1)] = script
			}
		}
	}
	return scripts
}

// exampleFiles are those that the examples name.
func exampleFiles(broker string, service *x509.Certificate) map[string]string {
	const request = `10.0.0.1 - - [01/Jan/2026:00:00:00 +0000] "GET / HTTP/1.1" 200 5` + "\n"
	var packed strings.Builder
	packer := gzip.NewWriter(&packed)
	_, _ = packer.Write([]byte(request))
	_ = packer.Close()
	var events strings.Builder
	for i := range 2000 {
		fmt.Fprintf(&events, `{"customer":"%d"}`+"\n", i)
	}
	const har = `{"log":{"entries":[{"request":{"method":"GET","url":"https://example.com/?q=1"}}]}}`
	party := testcert.Authority("edge-1.example.com")
	return map[string]string{
		"bill": "#!/bin/sh\n", "client.properties": "bootstrap.servers=" + broker,
		"producer.properties": "acks=all", "consumer.properties": "group.id=g", "kafka1.properties": "node.id=1", "kafka2.properties": "node.id=2",
		"application.yml": "spring.kafka.bootstrap-servers: " + broker + "\n---\nspring.profiles: prod\nspring.kafka.client-id: a",
		"orders.jsonl":    `{"customer":{"id":7}}`, "events.jsonl": events.String(), "app.jsonl": `{"method":"GET","req":{"target":"/"}}`,
		"access.log": request, "access.log.gz": packed.String(), "access.log.2.gz": packed.String(), "page.har": har, "session.har": har,
		"requests.csv.gz": "host,url\na,/?q\n", "users.txt": "alice=pass:word\n", "cert.pem": string(party.CertPEM()), "key.pem": string(party.KeyPEM()),
		"export.csv": "7,GET,/cart\n", "log_format.conf": "log_format short '$host $request_uri';", "short.log": "example.com /cart\n",
		"nginx.log":  `10.0.0.1 [01/Jan/2026:00:00:00 +0000] example.com "GET / HTTP/1.1" 200 0.025`,
		"apache.log": `[01/Jan/2026:00:00:00 +0000] example.com 10.0.0.1 "GET / HTTP/1.1" 200 25000`,
		"ca.pem":     string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: service.Raw})),
	}
}

func TestEveryExampleRuns(t *testing.T) {
	accept := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	plain, secured := httptest.NewServer(accept), httptest.NewTLSServer(accept)
	t.Cleanup(plain.Close)
	t.Cleanup(secured.Close)
	services := strings.NewReplacer("http://localhost:8080", plain.URL, "https://billing.internal", secured.URL, " DIR", " kept", " /var/spool/orders", " kept", " /var/", " var/", " TOPIC", " orders")
	path := examplePath(t)
	for name, script := range examples(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, tool := range []string{"bash", "jq", "kcat"} {
				if _, err := exec.LookPath(tool); err != nil && strings.Contains("bash "+script, tool+" ") {
					t.Skip(tool, "is not installed")
				}
			}
			c, dir := clitest.On(t, keeltest.New(t, keeltest.Config{}).Addrs()), t.TempDir()
			prepareForExample(c, dir, script)
			for name, text := range exampleFiles(c.Brokers[0], secured.Certificate()) {
				if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
					t.Fatal(err)
				}
			}
			// Whatever cluster an example names, it gets this one.
			local := regexp.MustCompile(` -b \S+`).ReplaceAllString(services.Replace(script), " -b "+c.Brokers[0])
			program, _ := exec.LookPath("evenkeel")
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			shell := exec.CommandContext(ctx, "bash", "-c", examplePrelude+local+"\n[ -z \"$!\" ] || [ -z \"$(jobs -p)\" ] || wait $!")
			shell.Dir, shell.WaitDelay = dir, time.Second
			shell.Env = append(os.Environ(), "PATH="+path, "EVENKEEL="+program, "XDG_STATE_HOME="+dir, "TOKEN=secret", "GORACE=atexit_sleep_ms=0")
			if output, err := shell.CombinedOutput(); err != nil {
				t.Errorf("%s\n%v: %s", script, err, output)
			}
		})
	}
}

// prepareForExample makes the topics, groups and spool that an example takes for granted.
func prepareForExample(c clitest.Cluster, dir, script string) {
	c.Create(1, nil, "orders-dead", "orders-v2", "copy", "demo", "http", "requests", "users", "clicks")
	if strings.Contains(script, "topic create") {
		return
	}
	c.Create(1, nil, "orders")
	c.Put("orders", kgo.KeyStringRecord("user-1", "paid"))
	if regexp.MustCompile(`(skew|top|doctor|group move) .*-g billing`).MatchString(script) {
		var offsets kadm.Offsets
		offsets.AddOffset("orders", 0, 0, -1)
		if err := c.Admin.CommitAllOffsets(c.Context(), "billing", offsets); err != nil {
			c.Fatal(err)
		}
	}
	if strings.Contains(script, "evenkeel spool") {
		c.Pipe("paid", "produce -t orders --spool", filepath.Join(dir, "kept")).WantStatus(0)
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
