//go:build kafka

package sidecartest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/internal/testing/testcert"
)

func output(t *testing.T, argv []string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	printed, err := exec.CommandContext(ctx, argv[0], append(argv[1:], args...)...).CombinedOutput()
	return string(printed), err
}

func TestKafkasOwnTools(t *testing.T) {
	s := startSidecar(t)
	t.Run("VerifiableProducer", func(t *testing.T) {
		topic := newTopic(t, 3, nil)
		printed, err := output(t, javaArgv(t, "org.apache.kafka.tools.VerifiableProducer"),
			"--bootstrap-server", s.address, "--topic", topic, "--max-messages", "5000", "--repeating-keys", "50")
		must(t, err)
		told := map[string]string{}
		field := func(line, name string) string {
			return regexp.MustCompile(`"` + name + `":"?(-?\d+)`).FindStringSubmatch(line)[1]
		}
		for line := range strings.Lines(printed) {
			if strings.Contains(line, "producer_send_success") {
				told[field(line, "partition")+"/"+field(line, "offset")] = field(line, "value")
			}
		}
		stored := 0
		read(t, topic, func(r *kgo.Record) {
			if stored++; told[strconv.Itoa(int(r.Partition))+"/"+strconv.Itoa(int(r.Offset))] != string(r.Value) {
				t.Fatalf("%s is at %d/%d, and the tool was told otherwise", r.Value, r.Partition, r.Offset)
			}
		})
		if stored != 5000 {
			t.Errorf("%d records were stored", stored)
		}
	})
	t.Run("ProducerPerformance", func(t *testing.T) {
		topic := newTopic(t, 3, nil)
		printed, err := output(t, javaArgv(t, "org.apache.kafka.tools.ProducerPerformance"),
			"--bootstrap-server", s.address, "--topic", topic, "--num-records", "100000", "--throughput", "-1", "--payload-monotonic")
		must(t, err)
		stored, last := 0, map[int32]int{}
		read(t, topic, func(r *kgo.Record) {
			n, err := strconv.Atoi(string(r.Value))
			if stored++; err != nil || n+1 <= last[r.Partition] {
				t.Fatalf("%q is repeated or out of order", r.Value)
			}
			last[r.Partition] = n + 1
		})
		if stored != 100_000 || !strings.Contains(printed, "100000 records sent") {
			t.Errorf("%d records were stored, and the tool said: %s", stored, printed)
		}
	})
}

func TestConsumersAndTransactionsStopAtOnce(t *testing.T) {
	topic, s := newTopic(t, 1, nil), startSidecar(t)
	for name, argv := range map[string][]string{
		"kcat":           {"kcat", "-C", "-b", s.address, "-t", topic},
		"kcat at offset": {"kcat", "-C", "-b", s.address, "-t", topic, "-p", "0", "-o", "5"},
		"Java group":     append(javaArgv(t, "org.apache.kafka.tools.consumer.ConsoleConsumer"), "--bootstrap-server", s.address, "--topic", topic),
		"Java transaction": append(javaArgv(t, "org.apache.kafka.tools.ProducerPerformance"),
			"--bootstrap-server", s.address, "--topic", topic, "--num-records", "1", "--throughput", "-1", "--record-size", "1", "--transactional-id", "t"),
	} {
		before := s.metric(`sidecar_turned_away_total{reason="unsupported"}`)
		printed, err := output(t, argv)
		stopped := err == nil || err.Error() != "signal: killed"
		if !stopped || s.metric(`sidecar_turned_away_total{reason="unsupported"}`) == before {
			t.Errorf("%s ended with %v: %.500s", name, err, printed)
		}
	}
	if !strings.Contains(s.log(), "the real brokers") {
		t.Error("the log does not say what to do")
	}
}

func TestKafkasLimitsShowThrough(t *testing.T) {
	s := startSidecar(t, "--spool", t.TempDir())
	for name, c := range map[string]struct {
		configs map[string]string
		bad     kgo.Record
		want    string
	}{
		"size":       {map[string]string{"max.message.bytes": "5000"}, *varied(0, 1, 6000, true)[0], "RecordTooLargeException"},
		"no key":     {map[string]string{"cleanup.policy": "compact"}, kgo.Record{Timestamp: time.Now()}, "InvalidRecordException"},
		"the future": {nil, kgo.Record{Key: []byte("k"), Timestamp: time.Now().Add(48 * time.Hour)}, "InvalidTimestampException"},
	} {
		topic := newTopic(t, 1, c.configs)
		r := java.start(t, s.options(topic))
		r.send(&c.bad)
		waitUntil(t, "it is answered", func() bool { return r.answered() == 1 })
		r.send(varied(5, 15, 2000, true)...) // too large as one batch, so Java splits it
		stored, err := 0, r.end()
		read(t, topic, func(*kgo.Record) { stored++ })
		if err == nil || !strings.Contains(err.Error(), c.want) || stored != 15 {
			t.Errorf("%s: got %v, and %d records were stored", name, err, stored)
		}
	}

	_, err := sendAll(t, java, s.options("created-on-demand"), varied(0, 5, 10, false))
	must(t, err)
	stamped := newTopic(t, 1, map[string]string{"message.timestamp.type": "LogAppendTime"})
	_, err = sendAll(t, kcat, s.options(stamped), varied(0, 5, 10, false))
	must(t, err)
	for _, topic := range []string{"created-on-demand", stamped} {
		stored := 0
		read(t, topic, func(r *kgo.Record) {
			if (r.Attrs.TimestampType() == 1) == (topic == stamped) {
				stored++
			}
		})
		if stored != 5 {
			t.Errorf("%s has %d records with the right kind of time", topic, stored)
		}
	}
}

func TestJavaAndLibrdkafkaSignIn(t *testing.T) {
	dir, authority := t.TempDir(), testcert.Authority("test")
	file := func(name string, parts ...[]byte) string {
		var content []byte
		for _, part := range parts {
			content = append(content, part...)
		}
		must(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		return filepath.Join(dir, name)
	}
	server, app := authority.Issue("127.0.0.1"), authority.Issue("app")
	ca, serverPEM, appPEM := file("ca", authority.CertPEM()), file("server", server.KeyPEM(), server.CertPEM()), file("app", app.KeyPEM(), app.CertPEM())
	scram := startSidecar(t, "--tls-cert", serverPEM, "--users", file("users", []byte("app=secret\n")))
	mutual := startSidecar(t, "--tls-cert", serverPEM, "--tls-client-ca", ca)
	topic, trust := newTopic(t, 1, nil), []string{"ssl.truststore.type=PEM", "ssl.truststore.location=" + ca}
	type signIn struct {
		client     client
		sidecar    *sidecar
		properties []string
	}
	cases := []signIn{
		{java, scram, append(trust[:2:2], "security.protocol=SASL_SSL", "sasl.mechanism=SCRAM-SHA-512",
			`sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required username="app" password="secret";`)},
		{java, mutual, append(trust[:2:2], "security.protocol=SSL", "ssl.keystore.type=PEM", "ssl.keystore.location="+appPEM)},
		{kcat, mutual, []string{"security.protocol=SSL", "ssl.ca.location=" + ca, "ssl.certificate.location=" + appPEM, "ssl.key.location=" + appPEM, "message.timeout.ms=20000"}},
	}
	if kafkatest.Full() { // Debian's kcat has a librdkafka whose SCRAM is faulty
		cases = append(cases, signIn{confluent, scram, []string{"security.protocol=SASL_SSL", "ssl.ca.location=" + ca, "sasl.mechanism=SCRAM-SHA-256", "sasl.username=app", "sasl.password=secret", "message.timeout.ms=20000"}})
	}
	for i, c := range cases {
		o := c.sidecar.options(topic)
		o.properties, o.idempotent = c.properties, c.client.idempotence[0]
		if _, err := sendAll(t, c.client, o, varied(0, 1, 10, false)); err != nil {
			t.Errorf("case %d: %v", i, err)
		}
	}
	stored := 0
	if read(t, topic, func(*kgo.Record) { stored++ }); stored != len(cases) {
		t.Errorf("%d records were stored", stored)
	}
}
