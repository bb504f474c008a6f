package sidecar

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"io"
	"maps"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/testcert"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// start returns the address that the sidecar printed, and a function that reads its log.
func start(t *testing.T, cluster clitest.ProduceTarget, args ...string) (address string, log func() string) {
	stderr, err := os.Create(filepath.Join(t.TempDir(), "log"))
	must(t, err)
	log = func() string {
		text, _ := os.ReadFile(stderr.Name())
		return string(text)
	}
	stdout, printed := io.Pipe()
	var running sync.WaitGroup
	running.Go(func() {
		defer printed.Close()
		defer stderr.Close()
		args = append([]string{"sidecar", "-b", cluster.Addrs()[0], "--listen", "0"}, args...)
		if status := clitest.RunStreams(t.Context(), args, nil, printed, stderr); status != 0 {
			t.Errorf("exit status %d: %s", status, log())
		}
	})
	t.Cleanup(running.Wait)
	address, err = bufio.NewReader(stdout).ReadString('\n')
	must(t, err)
	return strings.TrimSpace(address), log
}

func ping(t *testing.T, address string, options ...kgo.Opt) error {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(address), kgo.RequestRetries(0))...)
	must(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	return client.Ping(ctx)
}

func TestAClientWritesThroughIt(t *testing.T) {
	cluster := clitest.NewProduceTarget(t, 3)
	address, log := start(t, cluster, "--metrics", "0", "--spool", t.TempDir(), "--spread", "out=all", "--on-stall", "reroute")
	if !strings.HasPrefix(address, "127.0.0.1:") {
		t.Errorf("it listens at %s", address)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(address))
	must(t, err)
	defer client.Close()
	must(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: "out", Key: []byte("k")}).FirstErr())
	if stored := cluster.Stored(); len(stored) != 1 || len(stored[0].Headers) == 0 {
		t.Errorf("stored %v, want one record that was free to move", stored)
	}
	site := regexp.MustCompile(`http://[\d.:]+`).FindString(log())
	for page, want := range map[string]string{"/ready": "200 OK ready", "/metrics": `evenkeel_sidecar_batches_total{answer="stored"} 1`} {
		clitest.WaitUntil(t, func() bool {
			response, err := http.Get(site + page)
			must(t, err)
			defer response.Body.Close()
			body, err := io.ReadAll(response.Body)
			must(t, err)
			return strings.Contains(response.Status+" "+string(body), want)
		})
	}
}

func TestRehearsalKeepsRecordsWhereTheirClientPutThem(t *testing.T) {
	cluster := clitest.NewProduceTarget(t, 3)
	address, log := start(t, cluster, "--metrics", "0", "--spread", "out=hot", "--rehearse")
	client, err := kgo.NewClient(kgo.SeedBrokers(address), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	must(t, err)
	defer client.Close()
	records := make([]*kgo.Record, 2000)
	for i := range records {
		records[i] = &kgo.Record{Topic: "out", Partition: 2, Key: []byte("busy")}
	}
	must(t, client.ProduceSync(t.Context(), records...).FirstErr())
	for _, r := range cluster.Stored() {
		if r.Partition != 2 || len(r.Headers) > 0 {
			t.Fatalf("a record is on partition %d with %v", r.Partition, r.Headers)
		}
	}
	response, err := http.Get(regexp.MustCompile(`http://[\d.:]+`).FindString(log()) + "/spreading")
	must(t, err)
	defer response.Body.Close()
	if body, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(body), `"key": "busy"`) {
		t.Errorf("%s, %v", body, err)
	}
}

func TestItTellsSystemdWhenItIsReady(t *testing.T) {
	path := filepath.Join(t.TempDir(), "s")
	socket, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Skip(err)
	}
	defer socket.Close()
	t.Setenv("NOTIFY_SOCKET", path)
	start(t, clitest.NewProduceTarget(t, 1))
	message := make([]byte, 100)
	must(t, socket.SetDeadline(time.Now().Add(time.Minute)))
	if n, _, err := socket.ReadFrom(message); string(message[:n]) != "READY=1" {
		t.Errorf("got %q and %v", message[:n], err)
	}
}

func TestTLSAndSignIn(t *testing.T) {
	cluster, authority := clitest.NewProduceTarget(t, 1), testcert.Authority("ours")
	server, roots := authority.Issue("127.0.0.1"), x509.NewCertPool()
	roots.AddCert(authority.Cert)
	serve := []string{"--tls-cert", clitest.TempFile(t, "cert", string(server.CertPEM())), "--tls-key", clitest.TempFile(t, "key", string(server.KeyPEM()))}
	secured := func(issuers ...testcert.Party) kgo.Opt {
		config := &tls.Config{RootCAs: roots}
		for _, issuer := range issuers {
			app := issuer.Issue("app")
			config.Certificates = []tls.Certificate{{Certificate: [][]byte{app.Cert.Raw}, PrivateKey: app.Key}}
		}
		return kgo.DialTLSConfig(config)
	}
	signIn := kgo.SASL(scram.Auth{User: "app", Pass: "se=cret"}.AsSha512Mechanism())

	mutual, _ := start(t, cluster, append(serve, "--tls-client-ca", clitest.TempFile(t, "ca", string(authority.CertPEM())))...)
	must(t, ping(t, mutual, secured(authority)))
	withUsers, log := start(t, cluster, append(serve, "--users", clitest.TempFile(t, "users", "app=se=cret"))...)
	must(t, ping(t, withUsers, secured(), signIn))
	for name, err := range map[string]error{
		"no certificate":      ping(t, mutual, secured()),
		"another's authority": ping(t, mutual, secured(testcert.Authority("ours"))),
		"no password":         ping(t, withUsers, secured()),
		"no TLS":              ping(t, withUsers, signIn),
	} {
		if err == nil {
			t.Errorf("a client with %s got in", name)
		}
	}
	if !strings.Contains(log(), "failed to sign in") {
		t.Errorf("the log is: %s", log())
	}
}

func TestUsersAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{"a=1\nb=2\n", "\uFEFF# ours\r\n a = 1 \r\n\r\nb=2", "a=1\rb=2\r", "\xff\xfea\x00=\x001\x00\n\x00b\x00=\x002\x00"} {
		if users, err := readUsers(clitest.TempFile(t, "users", text)); !maps.Equal(users, map[string]string{"a": "1", "b": "2"}) {
			t.Errorf("%q gave %v and %v", text, users, err)
		}
	}
	for text, want := range map[string]string{"": "no users", "a:secret": "line 1: want name=password", "a=secret\na=2": "line 2", "a=secret\xe9": "UTF-8",
		`a="secret"`: "quotes", "a=secret # ours": "comment"} {
		if _, err := readUsers(clitest.TempFile(t, "users", text)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q gave %v", text, err)
		}
	}
}

// Each is refused before anything listens or connects.
func TestMistakes(t *testing.T) {
	cluster := clitest.NewProduceTarget(t, 1)
	for args, want := range map[string]string{
		"--listen 0.0.0.0:0 --advertise localhost":              "--clients-need-not-sign-in",
		"--listen [::]:0 --advertise localhost --tls-cert c":    "--clients-need-not-sign-in",
		"--listen 0.0.0.0:0 --advertise localhost --users u":    "--users needs --tls-cert",
		"--listen 0.0.0.0:0 --clients-need-not-sign-in":         "--advertise must say",
		"--advertise 0.0.0.0:9093":                              "want a host",
		"--listen 70000":                                        "want a port",
		"--tls-client-ca ca":                                    "need --tls-cert",
		"--users=":                                              "cannot be empty",
		"--topics=":                                             "cannot be empty",
		"--spread hot":                                          "such as orders=hot",
		"--spread a=hot --topics b":                             "not among --topics",
		"--on-stall a=reroute":                                  "needs --spool",
		"--on-stall reroute --spool " + filepath.Join("a", "b"): "such as clicks=reroute",
		"-X acks=1":                                             "acks=all",
	} {
		clitest.Run(t, "", append([]string{"sidecar", "-b", cluster.Addrs()[0]}, strings.Fields(args)...)...).WantStatus(2).WantStderr(want)
	}
	must(t, cluster.CreateTopic("table", 1, map[string]string{"cleanup.policy": "compact"}))
	clitest.Run(t, "", "sidecar", "-b", cluster.Addrs()[0], "--listen", "0", "--spread", "table=all").WantStatus(1).WantStderr("compacted")
}
