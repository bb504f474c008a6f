// Package testcert makes short-lived certificates for tests. It panics where
// only a broken random source could make it fail.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"time"
)

// Party has a certificate and its key.
type Party struct {
	Cert *x509.Certificate
	Key  *ecdsa.PrivateKey
}

// Authority returns a party that has signed its own certificate.
func Authority(name string) Party { return Party{}.Issue(name) }

// Issue signs a certificate for a name or an IP address.
func (p Party) Issue(name string) Party {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: p.Cert == nil, BasicConstraintsValid: true,
	}
	if ip := net.ParseIP(name); ip != nil {
		template.DNSNames, template.IPAddresses = nil, []net.IP{ip}
	}
	if p.Cert == nil {
		p = Party{template, key}
	}
	return Party{must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, p.Cert, key.Public(), p.Key)))), key}
}

func (p Party) CertPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: p.Cert.Raw})
}

// KeyPEM is in PKCS #8, the only form that Kafka reads.
func (p Party) KeyPEM() []byte {
	return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(p.Key))})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
