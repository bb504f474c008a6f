package kafkatest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"

	"github.com/magiconair/properties"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/faultnet"
)

// node is one Kafka process, through its restarts.
type node struct {
	id         int32
	addrs      map[string]string // by listener name
	proxy      *faultnet.Listener
	admin      *kgo.Client // seeded with this node's internal listener only
	dataDir    string
	configFile string
	logFile    string

	process atomic.Pointer[process]
	frozen  atomic.Bool
}

func (n *node) advertised(listener string) string {
	if listener == clientListener && n.proxy != nil {
		return n.proxy.Addr().String()
	}
	return n.addrs[listener]
}

// writeStorage copies the formatted directory and gives it this node's identity.
func (n *node) writeStorage(formatted, clusterID string) error {
	if err := os.CopyFS(n.dataDir, os.DirFS(formatted)); err != nil {
		return err
	}
	return writeProperties(filepath.Join(n.dataDir, "meta.properties"), map[string]string{
		"version":      "1",
		"cluster.id":   clusterID,
		"node.id":      strconv.Itoa(int(n.id)),
		"directory.id": randomID(),
	})
}

func (n *node) launch(java string, flags []string) error {
	log, err := os.OpenFile(n.logFile, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	cmd := exec.Command(java, flags...)
	cmd.Args = append(cmd.Args, "kafka.Kafka", n.configFile)
	cmd.Dir = filepath.Dir(n.logFile) // for the JVM's crash reports
	cmd.Stdout, cmd.Stderr = log, log
	p, err := startProcess(cmd)
	if err == nil {
		n.process.Store(p)
		n.frozen.Store(false)
	}
	return errors.Join(err, log.Close())
}

func (n *node) running() bool {
	p := n.process.Load()
	return p != nil && p.running()
}

func (n *node) awake() bool { return n.running() && !n.frozen.Load() }

func (n *node) kill() {
	if p := n.process.Load(); p != nil {
		_ = p.Kill() // fails only if it has already ended
		<-p.exited
	}
	n.setDown(true)
}

// setDown makes the proxy refuse connections when the broker itself would.
func (n *node) setDown(down bool) {
	if n.proxy != nil {
		n.proxy.SetDown(down)
	}
}

func (n *node) exitError() error {
	log, _ := os.ReadFile(n.logFile)
	return fmt.Errorf("node %d exited (%w), and its log ends:\n%s", n.id, n.process.Load().err, tail(log))
}

// ReservePort listens on a free port below the range that systems hand out,
// so that no other socket is given it while its server starts or is down.
func ReservePort() (l net.Listener, err error) {
	for range 100 {
		if l, err = net.Listen("tcp", fmt.Sprintf("127.0.0.1:%d", 10000+mathrand.IntN(22000))); err == nil {
			break
		}
	}
	return l, err
}

// randomID returns a Kafka UUID: 22 base64 digits, the last with its four
// spare bits clear.
func randomID() string { return rand.Text()[:21] + "A" }

func writeProperties(path string, values map[string]string) error {
	props := properties.NewProperties()
	props.DisableExpansion = true
	for name, value := range values {
		props.MustSet(name, value) // fails only in expansion
	}
	props.Sort()
	var text bytes.Buffer
	if _, err := props.Write(&text, properties.ISO_8859_1); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o600)
}
