package clientprops

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strings"
)

const verifyName = "enable.ssl.certificate.verification"

var (
	trustNames = []string{"ssl.truststore.location", "ssl.ca.location", "ssl.truststore.certificates", "ssl.ca.pem"}
	chainNames = []string{"ssl.keystore.location", "ssl.certificate.location", "ssl.keystore.certificate.chain", "ssl.certificate.pem"}
	keyNames   = []string{"ssl.keystore.location", "ssl.key.location", "ssl.keystore.key", "ssl.key.pem"}

	tlsNames = slices.Concat(trustNames, chainNames, keyNames, namesOf(tlsSettings),
		[]string{"ssl.truststore.password", "ssl.keystore.password", "ssl.key.password"})
)

// tlsChoices is what tlsSettings decide. The zero value verifies everything.
type tlsChoices struct {
	anyHost, anyCertificate bool
	no12, no13              bool
}

var tlsSettings = []setting[tlsChoices]{
	{"ssl.endpoint.identification.algorithm", func(c *tlsChoices, v string) error {
		if v == "" {
			v = "none" // Java's spelling of it
		}
		return oneOf(&c.anyHost, v, map[string]bool{"https": false, "none": true})
	}},
	{verifyName, func(c *tlsChoices, v string) error {
		return oneOf(&c.anyCertificate, v, map[string]bool{"true": false, "false": true})
	}},
	{"ssl.protocol", func(c *tlsChoices, v string) error {
		return oneOf(&c.no13, v, map[string]bool{"tls": false, "tlsv1.3": false, "tlsv1.2": true})
	}},
	{"ssl.enabled.protocols", func(c *tlsChoices, v string) error {
		versions := list(strings.ToLower(v))
		c.no12 = !slices.Contains(versions, "tlsv1.2")
		c.no13 = c.no13 || !slices.Contains(versions, "tlsv1.3")
		if c.no12 && c.no13 {
			return errors.New("want TLSv1.2 or TLSv1.3, and one that ssl.protocol allows")
		}
		return nil
	}},
	{"ssl.truststore.type", storeType},
	{"ssl.keystore.type", storeType},
}

// storeType accepts JKS because it is Java's default, under which Java reads
// PKCS12 files too. A store's content decides how it is read.
func storeType(_ *tlsChoices, value string) error {
	return oneOf(new(bool), value, map[string]bool{"pem": true, "pkcs12": true, "jks": true})
}

func (p *Properties) tlsConfig() (*tls.Config, error) {
	var choices tlsChoices
	choiceErr := applySettings(p, tlsSettings, &choices)
	roots, rootErr := p.roots()
	identity, identityErr := p.identity()
	if err := errors.Join(choiceErr, rootErr, identityErr); err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: roots, Certificates: identity, MinVersion: tls.VersionTLS12}
	if choices.no12 {
		config.MinVersion = tls.VersionTLS13
	}
	if choices.no13 {
		config.MaxVersion = tls.VersionTLS12
	}
	config.InsecureSkipVerify = choices.anyCertificate || choices.anyHost
	if choices.anyHost && !choices.anyCertificate {
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyChain(state.PeerCertificates, roots) }
	}
	return config, nil
}

// CertificateAdvice explains the refusal of a certificate that names its host
// only in the Common Name, which Java accepts and Go does not. It is nil for other errors.
func CertificateAdvice(err error) error {
	mismatch, ok := errors.AsType[x509.HostnameError](err)
	if !ok || len(mismatch.Certificate.DNSNames)+len(mismatch.Certificate.IPAddresses) > 0 {
		return nil
	}
	return fmt.Errorf("the broker's certificate has only a Common Name (%q), and evenkeel looks for the host in subjectAltName. "+
		"Issue it again with %s there. Until then, -X ssl.endpoint.identification.algorithm=none accepts any certificate of your authority, whatever its host",
		mismatch.Certificate.Subject.CommonName, mismatch.Host)
}

// verifyChain is the usual check without the host name, for which crypto/tls has no switch.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) error {
	_, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: poolOf(chain[1:])})
	if err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}

func poolOf(certificates []*x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	for _, certificate := range certificates {
		pool.AddCert(certificate)
	}
	return pool
}

// roots is nil for the system's, which librdkafka calls "probe".
func (p *Properties) roots() (*x509.CertPool, error) {
	name, value, _ := p.Lookup(trustNames...)
	if value == "" || name == "ssl.ca.location" && value == "probe" {
		return nil, nil
	}
	trusted, err := openStore(name, value, secrets{store: p.Get("ssl.truststore.password")})
	if err == nil && len(trusted.certificates) == 0 {
		err = errors.New("holds no certificate")
	}
	return poolOf(trusted.certificates), named(name, err)
}

// identity is the client's own certificate, for mutual TLS.
func (p *Properties) identity() ([]tls.Certificate, error) {
	chainName, chainValue, _ := p.Lookup(chainNames...)
	keyName, keyValue, _ := p.Lookup(keyNames...)
	switch {
	case chainValue == "" && keyValue == "":
		return nil, nil
	case chainValue == "":
		return nil, errors.New(keyName + " needs a certificate: set ssl.certificate.location or ssl.keystore.certificate.chain")
	case keyValue == "":
		keyName, keyValue = chainName, chainValue // one file may hold both
	}
	passwords := secrets{store: p.Get("ssl.keystore.password"), key: p.Get("ssl.key.password")}
	chain, err := openStore(chainName, chainValue, passwords)
	if err != nil {
		return nil, named(chainName, err)
	}
	keys := chain
	if keyName != chainName {
		if keys, err = openStore(keyName, keyValue, passwords); err != nil {
			return nil, named(keyName, err)
		}
	}
	key, err := keys.privateKey(passwords)
	if err != nil {
		return nil, named(keyName, err)
	}
	certificate, err := pair(chain.certificates, key)
	return []tls.Certificate{certificate}, named(chainName, err)
}
