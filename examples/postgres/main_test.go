//go:build kafka && unix

package main

import (
	"context"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

const asConsumerEnv = "EVENKEEL_TEST_AS_CONSUMER"

// TestMain lets this binary be the example too, so that it can be killed.
func TestMain(m *testing.M) {
	if os.Getenv(asConsumerEnv) != "" {
		main()
		return
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// server is Debian's PostgreSQL, which listens only on a socket in its own directory.
type server struct {
	t        *testing.T
	bin, dir string
	owner    *syscall.Credential // it refuses to run as root
}

func startServer(t *testing.T) *server {
	bins, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // the pattern is well formed
	if len(bins) == 0 {
		t.Fatal("this test needs Debian's package postgresql")
	}
	dir, err := os.MkdirTemp("", "evenkeel-postgres") // another user cannot enter t.TempDir
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	s := &server{t: t, bin: filepath.Dir(bins[len(bins)-1]), dir: dir}
	if os.Geteuid() == 0 {
		owner, err := user.Lookup("postgres")
		must(t, err)
		uid, _ := strconv.Atoi(owner.Uid) // both are numbers on Unix
		gid, _ := strconv.Atoi(owner.Gid)
		must(t, os.Chown(dir, uid, gid))
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	s.run("initdb", "--no-sync", "--auth=trust", "--username=test", "--encoding=UTF8", "--locale=C")
	s.start()
	t.Cleanup(s.crash)
	return s
}

func (s *server) run(program string, args ...string) {
	s.t.Helper()
	cmd := exec.CommandContext(context.Background(), filepath.Join(s.bin, program), append(args, "-D", filepath.Join(s.dir, "data"))...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	if output, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", program, err, output)
	}
}

// The machine stays up, so the server need not sync.
func (s *server) start() {
	s.run("pg_ctl", "start", "-l", "log", "-o", "-c listen_addresses= -c fsync=off -p 5432 -k "+s.dir)
}
func (s *server) crash()      { s.run("pg_ctl", "stop", "-m", "immediate") }
func (s *server) url() string { return "user=test dbname=postgres port=5432 host=" + s.dir }

func (s *server) table() map[string]string {
	conn, err := pgx.Connect(s.t.Context(), s.url())
	must(s.t, err)
	defer conn.Close(s.t.Context())
	table := map[string]string{}
	var key, value string
	rows, _ := conn.Query(s.t.Context(), "SELECT key, value::text FROM latest") // ForEachRow returns the error
	_, err = pgx.ForEachRow(rows, []any{&key, &value}, func() error { table[key] = value; return nil })
	must(s.t, err)
	return table
}

func TestEveryKeyEndsWithItsLastValueThroughARestartAndAKill(t *testing.T) {
	db := startServer(t)
	cluster := kafkatest.New(t, kafkatest.Config{Brokers: 1, Properties: map[string]string{"group.initial.rebalance.delay.ms": "0"}})
	must(t, cluster.CreateTopic("users", 3, 1, nil))
	must(t, cluster.CreateTopic("dead", 1, 1, nil))
	client, err := cluster.Client()
	must(t, err)
	defer client.Close()
	admin := kadm.NewClient(client)
	producer, err := evenkeel.NewProducer(t.Context(), evenkeel.ProducerConfig{Brokers: cluster.Addrs(), OnStall: evenkeel.StallWait})
	must(t, err)
	defer producer.Close(t.Context())

	want, sent := map[string]string{}, 0
	send := func(records int) {
		for range records {
			sent++
			// The keys drift, so that later records do not cover up a lost one.
			key, value := strconv.Itoa(sent/20+sent*7919%1000), fmt.Append(nil, sent)
			if sent%3 == 0 {
				key = "hot"
			}
			if want[key] = string(value); sent%50 == 0 {
				value = nil
				delete(want, key)
			}
			must(t, producer.Send(t.Context(), evenkeel.Record{Topic: "users", Key: []byte(key), Value: value}))
		}
		must(t, producer.Flush(t.Context()))
	}
	committed := func() (sum int) {
		offsets, _ := admin.FetchOffsets(t.Context(), "postgres") // it is asked again
		offsets.Each(func(o kadm.OffsetResponse) { sum += int(o.At) })
		return sum
	}
	awaitCommitted := func(records int) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); committed() < records; time.Sleep(20 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%d of %d records are committed", committed(), records)
			}
		}
	}
	var log strings.Builder
	start := func() *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), os.Args[0],
			"-brokers", cluster.Addrs()[0], "-dead-letter", "dead", "-instance", "one", "-database", db.url())
		cmd.Env, cmd.Stderr = append(os.Environ(), asConsumerEnv+"=1"), &log
		must(t, cmd.Start())
		return cmd
	}

	consumer := start()
	send(20_000)
	must(t, producer.Send(t.Context(), evenkeel.Record{Topic: "users", Key: []byte("bad"), Value: []byte("not JSON")}))
	sent++
	send(20_000)
	awaitCommitted(sent)

	send(40_000)
	db.crash()
	send(20_000)
	time.Sleep(5 * time.Second) // longer than a record's attempts
	before := committed()
	db.start()
	restarted := time.Now()
	awaitCommitted(before + 1)
	t.Logf("work was committed again %v after the restart", time.Since(restarted))

	awaitCommitted(sent)
	hot := want["hot"]
	send(60_000)
	for deadline := time.Now().Add(time.Minute); db.table()["hot"] == hot && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond) // so that the kill finds work that is stored and not committed
	}
	must(t, consumer.Process.Kill())
	_ = consumer.Wait() // it says that it was killed
	t.Logf("killed with %d of %d records committed", committed(), sent)
	consumer = start()
	send(1000)
	awaitCommitted(sent)
	must(t, consumer.Process.Signal(syscall.SIGTERM))
	must(t, consumer.Wait())

	if got := db.table(); !maps.Equal(got, want) {
		t.Errorf("the table has %d keys, which are not the %d last values", len(got), len(want))
	}
	ends, err := admin.ListEndOffsets(t.Context(), "dead")
	must(t, err)
	if dead := ends["dead"][0].Offset; dead != 1 || !strings.Contains(log.String(), "the outage is over") {
		t.Errorf("%d dead letters, want only the bad record, and an outage in the log", dead)
	}
	t.Logf("%d keys; the consumers logged:\n%s", len(want), &log)
}
