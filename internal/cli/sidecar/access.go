package sidecar

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/sidecar"
)

const (
	noSignInFlag = "clients-need-not-sign-in"
	largestFile  = 1 << 20
	// mostUsers bounds the start, since each password takes a few milliseconds to hash.
	mostUsers = 1000
)

// accessFlags say where the sidecar listens, and who may use its credentials.
type accessFlags struct {
	address, advertise      string
	cert, key, clientIssuer string
	users                   string
	noSignIn                bool

	resolved *net.TCPAddr
}

func (f *accessFlags) register(cmd *cobra.Command) {
	set := cmd.Flags()
	set.StringVar(&f.address, "listen", "9093", "listen at `[host:]port`; the host defaults to 127.0.0.1, and port 0 takes a free one")
	set.StringVar(&f.advertise, "advertise", "", "`host[:port]` at which clients reach the sidecar; needed off loopback")
	set.StringVar(&f.cert, "tls-cert", "", "require TLS, with the certificate chain in this PEM `file`")
	set.StringVar(&f.key, "tls-key", "", "PEM `file` of the certificate's key (default: --tls-cert)")
	set.StringVar(&f.clientIssuer, "tls-client-ca", "", "require a client certificate from an authority in this PEM `file`")
	set.StringVar(&f.users, "users", "", "require SCRAM, with a name=password on each line of this `file`")
	set.BoolVar(&f.noSignIn, noSignInFlag, false, "off loopback, let anyone who can connect write with the sidecar's credentials")
}

// configure judges the address that will be bound, whatever name was given for it.
func (f *accessFlags) configure(cmd *cobra.Command, config *sidecar.Config) (err error) {
	for _, name := range []string{"users", "tls-cert", "tls-client-ca"} {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == "" {
			return term.Usagef("--%s cannot be empty", name)
		}
	}
	address := f.address
	if !strings.Contains(address, ":") {
		address = ":" + address
	}
	host, port, err := net.SplitHostPort(address)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		return term.Usagef("--listen is %q: want a port from 0 to 65535, or host:port", f.address)
	}
	if f.resolved, err = net.ResolveTCPAddr("tcp", net.JoinHostPort(cmp.Or(host, "127.0.0.1"), port)); err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	if err := f.check(); err != nil {
		return err
	}
	if config.TLS, err = f.readTLS(); err != nil || f.users == "" {
		return err
	}
	if config.Users, err = readUsers(f.users); err != nil {
		return fmt.Errorf("--users: %w", err)
	}
	return nil
}

func (f *accessFlags) check() error {
	var problems term.Problems
	local, signIn := f.resolved.IP.IsLoopback(), f.users != "" || f.clientIssuer != ""
	problems.Require(f.cert != "" || f.key == "" && f.clientIssuer == "", "--tls-key and --tls-client-ca need --tls-cert")
	problems.Require(!f.noSignIn || !signIn, "--%s does not go with --users or --tls-client-ca", noSignInFlag)
	problems.Require(local || signIn || f.noSignIn, "anyone who can reach %v could write with the sidecar's credentials: "+
		"give --tls-cert with --users or --tls-client-ca, or say --%s", f.resolved, noSignInFlag)
	problems.Require(local || f.users == "" || f.cert != "", "off loopback, --users needs --tls-cert")
	problems.Require(local || f.advertise != "", "off loopback, --advertise must say at which address clients reach the sidecar")
	if f.advertise != "" {
		host, port := f.advertised("1")
		number, err := strconv.ParseUint(port, 10, 16)
		plain := host != "" && !strings.ContainsAny(host, "/ ") && (!strings.Contains(host, ":") || net.ParseIP(host) != nil)
		problems.Require(err == nil && number > 0 && plain && !net.ParseIP(host).IsUnspecified(),
			"--advertise is %q: want a host that clients can connect to, with or without :port", f.advertise)
	}
	return errors.Join(problems...)
}

func (f *accessFlags) advertised(boundPort string) (host, port string) {
	host, port, err := net.SplitHostPort(f.advertise)
	if err != nil {
		return strings.Trim(f.advertise, "[]"), boundPort
	}
	return host, port
}

// listen also sets the address to advertise, whose port may only now be known.
func (f *accessFlags) listen(config *sidecar.Config) (net.Listener, error) {
	listener, err := net.ListenTCP("tcp", f.resolved)
	if err != nil {
		return nil, fmt.Errorf("--listen: %w", err)
	}
	config.Advertise = listener.Addr().String()
	if f.advertise != "" {
		config.Advertise = net.JoinHostPort(f.advertised(strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)))
		config.Producer.Logger.Info("listening", "address", listener.Addr().String())
	}
	return listener, nil
}

func (f *accessFlags) readTLS() (*tls.Config, error) {
	if f.cert == "" {
		return nil, nil
	}
	chain, chainErr := readText(f.cert)
	key, keyErr := readText(cmp.Or(f.key, f.cert))
	pair, err := tls.X509KeyPair(chain, key)
	if err = cmp.Or(chainErr, keyErr, err); err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}}
	if f.clientIssuer != "" {
		issuers, err := readText(f.clientIssuer)
		config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
		if err == nil && !config.ClientCAs.AppendCertsFromPEM(issuers) {
			err = fmt.Errorf("%s has no PEM certificate", f.clientIssuer)
		}
		if err != nil {
			return nil, fmt.Errorf("--tls-client-ca: %w", err)
		}
	}
	return config, nil
}

// readText reads a small file, in UTF-8 or in whatever its byte order mark says.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), largestFile+1))
	if err == nil && len(text) > largestFile {
		err = fmt.Errorf("%s is larger than 1 MiB", path)
	}
	return text, err
}

var quotedOrCommented = regexp.MustCompile(`^".*"$|^'.*'$|\s[#;]`)

// readUsers never quotes a line, since it may hold a password.
func readUsers(path string) (map[string]string, error) {
	text, err := readText(path)
	if err != nil {
		return nil, err
	}
	users := map[string]string{}
	for i, line := range strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)), "\n") {
		name, password, _ := strings.Cut(line, "=")
		name, password = strings.TrimSpace(name), strings.TrimSpace(password)
		switch {
		case strings.TrimSpace(line) == "" || strings.HasPrefix(name, "#"):
			continue
		case !utf8.ValidString(line) || strings.ContainsRune(line, 0):
			err = errors.New("the text is not UTF-8")
		case name == "" || password == "":
			err = errors.New("want name=password")
		case quotedOrCommented.MatchString(password):
			err = errors.New("the password has quotes around it or a comment after it, which would count as part of it")
		case users[name] != "":
			err = errors.New("an earlier line has the same name")
		case len(users) == mostUsers:
			err = fmt.Errorf("there can be at most %d users", mostUsers)
		}
		if err != nil {
			return nil, fmt.Errorf("%s line %d: %w", path, i+1, err)
		}
		users[name] = password
	}
	if len(users) == 0 {
		return nil, fmt.Errorf("%s has no users", path)
	}
	return users, nil
}
