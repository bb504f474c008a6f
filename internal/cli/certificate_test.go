package cli

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/testcert"
	"github.com/evenkeel/evenkeel/keeltest"
)

func TestACertificateWithOnlyACommonNameIsExplained(t *testing.T) {
	authority := testcert.Authority("authority")
	broker := authority.Issue("127.0.0.1")
	template := &x509.Certificate{Subject: broker.Cert.Subject, NotBefore: broker.Cert.NotBefore, NotAfter: broker.Cert.NotAfter}
	bare, err := x509.CreateCertificate(rand.Reader, template, authority.Cert, broker.Key.Public(), authority.Key)
	if err != nil {
		t.Fatal(err)
	}
	secured := kfake.TLS(&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{bare}, PrivateKey: broker.Key}}})
	cluster := keeltest.New(t, keeltest.Config{Brokers: 1, Topics: map[string]int32{"t": 1}, Options: []kfake.Opt{secured}})
	c := clitest.Cluster{T: t, Brokers: cluster.Addrs()}
	trust := " -X security.protocol=SSL -X ssl.ca.location=" + clitest.TempFile(t, "ca.pem", string(authority.CertPEM()))
	const cure = " -X ssl.endpoint.identification.algorithm=none"
	for _, command := range []string{"topic list", "produce -t t", "consume -e -t t", "top --interval 100ms"} {
		c.Do(command+trust).WantStatus(term.ExitFailed).WantStderr("only a Common Name", "subjectAltName", cure)
		c.Do(command + trust + cure).WantStatus(term.ExitDone)
	}
}
