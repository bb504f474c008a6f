// Package flags holds the groups of flags that several commands share, and
// turns them into configs and clients.
package flags

import (
	"errors"
	"net"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/clientprops"
	"github.com/evenkeel/evenkeel/internal/cluster"
)

// Cluster are the flags of every command that talks to a cluster.
type Cluster struct {
	Brokers   []string
	file      string
	Overrides []string

	loaded       *clientprops.Properties // read once, since -F may be a pipe
	fileWarnings []string
	warned       map[string]bool
}

func (f *Cluster) Register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringSliceVarP(&f.Brokers, "brokers", "b", nil, "brokers to start from, as `host:port,...`")
	flags.StringVarP(&f.file, "config", "F", "", "client properties `file`, with Java's, librdkafka's or Spring's names")
	flags.StringArrayVarP(&f.Overrides, "property", "X", nil, "client property as `name=value`; overrides -F")
}

// Given reports whether the command line says anything about a cluster.
func (f *Cluster) Given() bool {
	return len(f.Brokers) > 0 || f.file != "" || len(f.Overrides) > 0
}

// properties merges -F, -X and -b; the later one wins.
func (f *Cluster) properties() (*clientprops.Properties, error) {
	if f.loaded != nil {
		return f.loaded, nil
	}
	props := new(clientprops.Properties)
	for _, override := range f.Overrides {
		name, value, ok := strings.Cut(override, "=")
		if !ok {
			return nil, term.Usagef("-X takes name=value") // not echoed: it may be a password
		}
		props.Set(name, value)
	}
	if len(f.Brokers) > 0 {
		props.Set("bootstrap.servers", strings.Join(f.Brokers, ","))
	}
	if f.file != "" {
		file, err := clientprops.Load(f.file)
		if err != nil {
			return nil, err
		}
		if props, f.fileWarnings, err = file.Choose(props); err != nil {
			return nil, term.AsUsage(err)
		}
	}
	if len(props.Brokers()) == 0 {
		return nil, term.Usagef("no brokers: give -b host:port, or bootstrap.servers with -F or -X")
	}
	if strings.ContainsAny(strings.Join(props.Brokers(), ""), `"'`) {
		return nil, term.Usagef("bootstrap.servers has quotes, which are part of the value in a properties file: remove them")
	}
	f.loaded = props
	return props, nil
}

// Configure reads the properties for one role, such as
// (*clientprops.Properties).Producer, and names those that have no effect.
func Configure[C any](cmd *cobra.Command, f *Cluster, role func(*clientprops.Properties) (C, []string, error)) (C, error) {
	var none C
	props, err := f.properties()
	if err != nil {
		return none, err
	}
	config, warnings, err := role(props)
	if err != nil {
		return none, term.AsUsage(err)
	}
	if f.warned == nil {
		f.warned = make(map[string]bool)
	}
	for _, warning := range append(warnings, f.fileWarnings...) {
		if !f.warned[warning] {
			f.warned[warning] = true
			term.NewLogger(cmd.ErrOrStderr()).Warn(warning)
		}
	}
	return config, nil
}

// Connection returns the brokers and how to reach them, without connecting.
func (f *Cluster) Connection(cmd *cobra.Command) ([]string, evenkeel.Connection, error) {
	connection, err := Configure(cmd, f, (*clientprops.Properties).Connection)
	if err != nil {
		return nil, connection, err
	}
	return f.loaded.Brokers(), connection, nil
}

// ProducerConfig returns a config that logs to the command's stderr.
func (f *Cluster) ProducerConfig(cmd *cobra.Command) (evenkeel.ProducerConfig, error) {
	config, err := Configure(cmd, f, (*clientprops.Properties).Producer)
	config.Logger = term.NewLogger(cmd.ErrOrStderr())
	return config, err
}

// Client returns a client that has heard from a broker. The caller closes it.
func (f *Cluster) Client(cmd *cobra.Command, opts ...kgo.Opt) (*kgo.Client, error) {
	brokers, connection, err := f.Connection(cmd)
	if err != nil {
		return nil, err
	}
	brokers, err = cluster.Reach(cmd.Context(), brokers, cluster.Connection(connection))
	if err != nil {
		return nil, err
	}
	opts = append(opts, kgo.AlwaysRetryEOF()) // a seed has answered, so hanging up is no mismatch of TLS or SASL
	return kgo.NewClient(append(cluster.Connection(connection).Options(brokers...), opts...)...)
}

// ConnectionAdvice explains the refusals whose own words hide the cause. It is nil for others.
func ConnectionAdvice(err error) error {
	alert, _ := errors.AsType[*net.OpError](err)
	switch {
	case errors.Is(err, kerr.IllegalSaslState):
		return errors.New("that port does not use SASL: check the port and security.protocol")
	case errors.Is(err, kerr.UnsupportedSaslMechanism):
		return errors.New("the broker does not offer this sasl.mechanism")
	case alert != nil && alert.Op == "remote error" && strings.Contains(alert.Err.Error(), "certificate"):
		return errors.New("the broker wants a client certificate from an authority that it trusts: check ssl.keystore.location or ssl.certificate.location")
	}
	return nil
}
