//go:build kafka

package cli

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/logcheck"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/testcert"
)

func (k *securedKafka) withCertificate(t *testing.T, me testcert.Party) string {
	keys, keysErr := pkcs12.Modern.Encode(me.Key, me.Cert, nil, rightPassword)
	trust, trustErr := pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{k.ca.Cert}, rightPassword)
	succeed(t, keysErr, trustErr)
	return fmt.Sprintf("bootstrap.servers=%s\nsecurity.protocol=SSL\nssl.keystore.location=%s\nssl.keystore.password=%s\n"+
		"ssl.truststore.location=%s\nssl.truststore.password=%[3]s\n", k.mutual, propertyFile(t, keys), rightPassword, propertyFile(t, trust))
}

func (k *securedKafka) testSigningIn(t *testing.T) {
	together(t, map[string]string{
		"PLAIN":         k.withPassword("PLAIN", "alice", rightPassword),
		"SCRAM-SHA-256": k.withPassword("SCRAM-SHA-256", "alice", rightPassword),
		"OAUTHBEARER":   k.withToken("alice", rightPassword),
		"mutual-TLS":    k.withCertificate(t, k.ca.Issue("alice")),
		"SCRAM-SHA-512": fmt.Sprintf("bootstrap.servers=%s\nsecurity.protocol=SASL_SSL\nssl.truststore.type=PEM\nssl.truststore.location=%s\n"+
			"sasl.mechanism=SCRAM-SHA-512\nsasl.jaas.config=%sscram.ScramLoginModule required \\\n  username=\"alice\" \\\n  password=%q;\n",
			k.saslAddr, k.caFile, jaasPrefix, rightPassword),
	}, func(t *testing.T, name, properties string) {
		topic := "open-" + name
		succeed(t, k.CreateTopic(topic, 1, 1, nil))
		runWith(t, properties, "hello\n", "produce -t "+topic).WantStatus(term.ExitDone)
		runWith(t, properties, "", "consume -e -g "+topic+" -t "+topic).WantStatus(term.ExitDone).WantStdout("hello\n")
	})
}

// testReadOnlyUser must not end with the records in the spool and no word of why.
func (k *securedKafka) testReadOnlyUser(t *testing.T) {
	k.allow(t, "reader", "Read topic read-only")
	succeed(t, k.CreateTopic("read-only", 1, 1, nil))
	runWith(t, k.withToken("reader", rightPassword), "hello\n", "produce -t read-only").WantStatus(term.ExitFailed).WantStderr("AUTHORIZATION_FAILED", "Write")
	runWith(t, k.withToken("alice", rightPassword), "hello\n", "produce -t described").WantStatus(term.ExitFailed).WantStderr("TOPIC_AUTHORIZATION_FAILED", "described")
}

func (k *securedKafka) testRefusals(t *testing.T) {
	type refusal struct{ properties, cause string }
	const refused = "SASL_AUTHENTICATION_FAILED"
	alice, onlyTLS := k.withPassword("PLAIN", "alice", rightPassword), "security.protocol=SSL\nssl.ca.location="+k.caFile+"\nbootstrap.servers="
	together(t, map[string]refusal{
		"wrong PLAIN password": {k.withPassword("PLAIN", "alice", wrongPassword), refused},
		"wrong SCRAM password": {k.withPassword("SCRAM-SHA-512", "alice", wrongPassword), refused},
		"wrong client secret":  {k.withToken("alice", wrongPassword), "invalid_client"},
		"expired token":        {k.withToken("expired", rightPassword), "invalid_token"},
		"no certificate":       {onlyTLS + k.mutual, "client certificate"},
		"foreign certificate":  {k.withCertificate(t, testcert.Authority("other").Issue("alice")), "client certificate"},
		"foreign broker":       {alice + "ssl.ca.location=" + k.tokenCA, "unknown authority"},
		"wrong host name":      {strings.Replace(alice, "127.0.0.1", "localhost", 1), "localhost"},
		"no SASL":              {onlyTLS + k.saslAddr, "SASL"},
		"no TLS":               {"bootstrap.servers=" + k.saslAddr, "TLS"},
		"TLS to plain text":    {onlyTLS + k.Addrs()[0], "TLS"},
		"SASL to mutual TLS":   {k.withCertificate(t, k.ca.Issue("alice")) + alice + "bootstrap.servers=" + k.mutual, "does not use SASL"},
	}, func(t *testing.T, name string, c refusal) {
		commands := []string{"produce -t open", "consume -e -t open", "doctor"}
		if name == "wrong SCRAM password" {
			commands = append(commands, "produce -t open --spread released", "keys list -t open", "skew -t open", "top --once -t open", "plan", "topic create open")
		}
		for _, command := range commands {
			runWith(t, c.properties, "hello\n", command).WantStatus(term.ExitFailed).WantStderr(c.cause)
		}
	})
}

// testRenewal outlasts two sessions, and the tokens that they began with.
func (k *securedKafka) testRenewal(t *testing.T) {
	const records, topic = 14_000, "open-renewed"
	succeed(t, k.CreateTopic(topic, 3, 1, nil))
	var lines []byte
	for id := range uint64(records) {
		lines = append(logcheck.Value(fmt.Appendf(lines, "%d:", id%10), id, id, 0), '\n')
	}
	properties := k.withToken("alice", rightPassword)
	var consumed clitest.Result
	together(t, map[string]func(*testing.T){
		"produce": func(t *testing.T) {
			runWith(t, properties, string(lines), "produce -K : --rate 2000 -t "+topic).WantStatus(term.ExitDone)
		},
		"consume": func(t *testing.T) {
			consumed = runWith(t, properties, "", fmt.Sprintf("consume -c %d -g %s -t %[2]s", records, topic)).WantStatus(term.ExitDone)
		},
	}, func(t *testing.T, _ string, run func(*testing.T)) { run(t) })

	checker := logcheck.NewChecker(logcheck.Mode{})
	checker.RequireRange(0, records)
	succeed(t, logcheck.Read(t.Context(), k.client.Opts(), topic, checker.Add), checker.Report().Err())
	if got := strings.Count(consumed.Stdout, "\n"); got != records {
		t.Errorf("consumed %d records, want %d", got, records)
	}
}

func (k *securedKafka) testLibraryDenied(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var log strings.Builder
	logger := slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug}))
	roots := x509.NewCertPool()
	roots.AddCert(k.ca.Cert)
	brokers := []string{k.saslAddr}
	as := func(password string) evenkeel.Connection {
		return evenkeel.Connection{TLS: &tls.Config{RootCAs: roots}, SASL: []sasl.Mechanism{scram.Auth{User: "alice", Pass: password}.AsSha256Mechanism()}}
	}
	want := func(err, cause error, name string) {
		t.Helper()
		t.Log(err)
		if !errors.Is(err, cause) || !strings.Contains(err.Error(), name) {
			t.Errorf("got %v, want %v naming %s", err, cause, name)
		}
		wantNoSecret(t, fmt.Sprintf("%+v", err))
	}
	consume := func(password, group, topic string) error {
		config := evenkeel.ConsumerConfig{Brokers: brokers, Connection: as(password), Group: group, Topics: []string{topic}, Logger: logger}
		return evenkeel.Consume(ctx, config, func(context.Context, evenkeel.Message) error { return nil })
	}

	_, err := evenkeel.NewProducer(ctx, evenkeel.ProducerConfig{Brokers: brokers, Connection: as(wrongPassword), Logger: logger})
	want(err, kerr.SaslAuthenticationFailed, k.saslAddr)
	want(consume(wrongPassword, "", "open"), kerr.SaslAuthenticationFailed, k.saslAddr)
	want(consume(rightPassword, "closed", "open"), kerr.GroupAuthorizationFailed, "closed")

	config := evenkeel.ProducerConfig{Brokers: brokers, Connection: as(rightPassword), Logger: logger}
	producer, err := evenkeel.NewProducer(ctx, config)
	succeed(t, err)
	for _, topic := range []string{"closed", "described"} {
		_, err := producer.SendSync(ctx, evenkeel.Record{Topic: topic})
		want(err, kerr.TopicAuthorizationFailed, topic)
		want(err, evenkeel.ErrNotWritten, topic)
		want(consume(rightPassword, "", topic), kerr.TopicAuthorizationFailed, topic)
		want(consume(rightPassword, "open-"+topic, topic), kerr.TopicAuthorizationFailed, topic)
	}
	if _, err := producer.SendSync(ctx, evenkeel.Record{Topic: "open"}); err != nil {
		t.Errorf("a denied topic stopped another: %v", err)
	}
	want(producer.Close(ctx), kerr.TopicAuthorizationFailed, "described")
	wantNoSecret(t, log.String()+fmt.Sprintf("%+v", config))
}
