package clientprops

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/testing/testcert"
	"github.com/evenkeel/evenkeel/keeltest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func asPEM(blockType string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: der})
}

// inline writes PEM as Kafka's documentation does.
func inline(text []byte) string {
	return strings.ReplaceAll(strings.TrimSpace(string(text)), "\n", " \\\n  ")
}

func ping(t *testing.T, address string, lines ...string) error {
	t.Helper()
	connection, _, err := parsed(t, lines...).Connection()
	if err != nil {
		return err
	}
	client := must(kgo.NewClient(cluster.Connection(connection).Options(address)...))
	defer client.Close()
	return client.Ping(t.Context())
}

// tlsBroker has a certificate for localhost, and returns its address by number.
func tlsBroker(t *testing.T, ca testcert.Party, clients tls.ClientAuthType) string {
	server := ca.Issue("localhost")
	return keeltest.New(t, keeltest.Config{Brokers: 1, Options: []kfake.Opt{kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{server.Cert.Raw}, PrivateKey: server.Key}},
		ClientAuth:   clients, ClientCAs: poolOf([]*x509.Certificate{ca.Cert}),
	})}}).Addrs()[0]
}

func byName(address string) string { return strings.Replace(address, "127.0.0.1", "localhost", 1) }

func TestMutualTLSFromEveryKindOfStore(t *testing.T) {
	ca, stranger := testcert.Authority("ca"), testcert.Authority("stranger")
	me := ca.Issue("me")
	address := byName(tlsBroker(t, ca, tls.RequireAndVerifyClientCert))
	caFile, certFile := saved(t, ca.CertPEM()), saved(t, me.CertPEM())
	locked := asPEM("ENCRYPTED PRIVATE KEY", must(pkcs8.MarshalPrivateKey(me.Key, []byte(secret), nil)))
	//nolint:staticcheck // the old format is what is tested
	legacy := must(x509.EncryptPEMBlock(rand.Reader, "EC PRIVATE KEY", must(x509.MarshalECPrivateKey(me.Key)), []byte(secret), x509.PEMCipherAES128))
	keyStore := saved(t, must(pkcs12.Modern.Encode(me.Key, me.Cert, []*x509.Certificate{stranger.Cert, ca.Cert}, secret)))
	trustStore := saved(t, must(pkcs12.Modern.EncodeTrustStore([]*x509.Certificate{ca.Cert}, secret)))
	windows := "\uFEFF" + strings.ReplaceAll(string(ca.CertPEM()), "\n", "\r\n")

	for name, lines := range map[string][]string{
		"librdkafka files": {"ssl.ca.location=" + caFile, "ssl.certificate.location=" + certFile, "ssl.key.location=" + saved(t, me.KeyPEM())},
		"directory and old cipher": {"ssl.ca.location=" + filepath.ToSlash(filepath.Dir(caFile)), "ssl.certificate.location=" + certFile,
			"ssl.key.location=" + saved(t, pem.EncodeToMemory(legacy)), "ssl.key.password=" + secret},
		"Java inline": {"ssl.truststore.type=PEM", "ssl.truststore.certificates=" + inline(append(stranger.CertPEM(), ca.CertPEM()...)),
			"ssl.keystore.certificate.chain=" + inline(me.CertPEM()), "ssl.keystore.key=" + inline(locked), "ssl.key.password=" + secret},
		"Java PEM files": {"ssl.truststore.location=" + saved(t, []byte(windows)), "ssl.keystore.type=PEM", "ssl.protocol=TLSv1.2",
			"ssl.keystore.location=" + saved(t, append(me.KeyPEM(), me.CertPEM()...))},
		"PKCS12": {"ssl.truststore.location=" + trustStore, "ssl.truststore.password=" + secret,
			"ssl.keystore.location=" + keyStore, "ssl.keystore.password=" + secret, "ssl.enabled.protocols=TLSv1.3"},
		"one store for both": {"ssl.truststore.location=" + keyStore, "ssl.truststore.password=" + secret,
			"ssl.keystore.location=" + keyStore, "ssl.keystore.password=" + secret},
	} {
		if err := ping(t, address, append(lines, "security.protocol=SSL")...); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
	if ping(t, address, "security.protocol=SSL", "ssl.ca.location="+caFile) == nil {
		t.Error("the broker let in a client without a certificate, so this test proves nothing")
	}
}

func TestCertificatesAreVerifiedUnlessTurnedOff(t *testing.T) {
	ca := testcert.Authority("ca")
	address := tlsBroker(t, ca, tls.NoClientCert)
	const ssl, anyHost = "security.protocol=SSL", "ssl.endpoint.identification.algorithm="
	trust, wrongTrust := "ssl.ca.pem="+inline(ca.CertPEM()), "ssl.ca.pem="+inline(testcert.Authority("other").CertPEM())

	wantError(t, ping(t, byName(address), ssl), "failed to verify")
	wantError(t, ping(t, address, ssl, trust), "127.0.0.1")
	wantError(t, ping(t, address, ssl, wrongTrust, anyHost), "unknown authority")
	for _, lines := range [][]string{{ssl, trust, anyHost}, {ssl, "enable.ssl.certificate.verification=false"}} {
		if err := ping(t, address, lines...); err != nil {
			t.Errorf("%v: %v", lines, err)
		}
	}
}

func TestBadStoresNameTheCause(t *testing.T) {
	me, other := testcert.Authority("me"), testcert.Authority("other")
	cert := "ssl.certificate.pem=" + inline(me.CertPEM())
	locked := asPEM("ENCRYPTED PRIVATE KEY", must(pkcs8.MarshalPrivateKey(me.Key, []byte("right"), nil)))
	for want, lines := range map[string][]string{
		"keytool -importkeystore":   {"ssl.truststore.location=" + saved(t, []byte{0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2})},
		"password is wrong":         {"ssl.keystore.password=" + secret, "ssl.keystore.location=" + saved(t, must(pkcs12.Modern.Encode(me.Key, me.Cert, nil, "right")))},
		"cannot decrypt the key":    {cert, "ssl.key.pem=" + inline(locked), "ssl.key.password=" + secret},
		"no certificate belongs":    {cert, "ssl.key.pem=" + inline(other.KeyPEM())},
		"holds no private key":      {cert},
		"needs a certificate":       {"ssl.key.pem=" + inline(me.KeyPEM())},
		"holds no certificate":      {"ssl.ca.pem=" + secret},
		"cut short":                 {"ssl.ca.location=" + saved(t, append(me.CertPEM(), other.CertPEM()[:200]...))},
		"not PEM text":              {"ssl.ca.location=-----BEGIN PRIVATE KEY-----" + secret},
		"neither PEM nor":           {"ssl.ca.location=" + saved(t, nil)},
		"ssl.ca.location: open":     {"ssl.ca.location=no-such-file"},
		"ssl.enabled.protocols: wa": {"ssl.enabled.protocols=TLSv1.1"},
	} {
		_, _, err := parsed(t, append(lines, "security.protocol=SSL")...).Connection()
		wantError(t, err, want)
	}
}

func TestChainLeavesOutUnrelatedAuthorities(t *testing.T) {
	ca := testcert.Authority("ca")
	me := ca.Issue("me")
	paired := must(pair([]*x509.Certificate{testcert.Authority("stranger").Cert, ca.Cert, me.Cert}, me.Key))
	if len(paired.Certificate) != 2 || string(paired.Certificate[0]) != string(me.Cert.Raw) || string(paired.Certificate[1]) != string(ca.Cert.Raw) {
		t.Errorf("got a chain of %d, want the client and then its authority", len(paired.Certificate))
	}
}
