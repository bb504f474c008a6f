package soak

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
	"github.com/evenkeel/evenkeel/internal/testing/testcert"
)

// Setup is what a seed chooses beside the faults, since one run cannot have everything.
type Setup struct {
	Partitions int
	Secured    bool // clients sign in with SCRAM over TLS
	JavaSpools bool // otherwise librdkafka has the sidecar with a spool
	SpoolIsHot bool // otherwise the sidecar without one spreads hot keys
}

var setups = []Setup{
	{Partitions: 1000, JavaSpools: true},
	{Partitions: 12, Secured: true, JavaSpools: true, SpoolIsHot: true},
	{Partitions: 12},
	{Partitions: 48, SpoolIsHot: true},
	{Partitions: 12, Secured: true, JavaSpools: true},
}

func setupOf(seed uint64) Setup { return setups[seed%uint64(len(setups))] }

// scale multiplies memory and lingers for a large topic.
func (s Setup) scale() int { return 1 + s.Partitions/250 }

// linger is long, because five brokers on one machine cannot take the default's requests.
func (s Setup) linger() time.Duration { return time.Duration(1+s.scale()) * 500 * time.Millisecond }

const mebibyte = 1 << 20 // the least memory that a producer allows

// producerPlan is one of the producers, which differ so that a run meets every policy.
type producerPlan struct {
	history.Producer
	share  float64 // of the traffic
	config evenkeel.ProducerConfig
}

// The clients by number: the library's producers, the stock ones, and the consumers.
const (
	lender        = 5
	spoolingStock = 6
	plainStock    = 7
	producers     = 8

	recordConsumer = 8
	batchConsumer  = 9
	pushConsumer   = 10
	clients        = 11
)

func (s Setup) producers() [producers]producerPlan {
	type may = history.Producer
	type config = evenkeel.ProducerConfig
	plans := [producers]producerPlan{
		{may{MemoryBytes: 8 * mebibyte, Spools: true, SpreadsHot: true, Large: true}, 0.25, config{}},
		{may{MemoryBytes: mebibyte, Spools: true}, 0.08, config{SpoolBytes: mebibyte, Compression: evenkeel.CompressionNone}},
		{may{MemoryBytes: 4 * mebibyte, Spreads: true, Large: true}, 0.15, config{DeliveryTimeout: 8 * time.Second, RequestTimeout: 3 * time.Second}},
		{may{MemoryBytes: mebibyte, Reroutes: true}, 0.08, config{OnStall: evenkeel.StallReroute, DeliveryTimeout: 10 * time.Second, Compression: evenkeel.CompressionLZ4}},
		{may{MemoryBytes: mebibyte, Spreads: true}, 0.04, config{OnStall: evenkeel.StallWait, RequestTimeout: 5 * time.Second, Compression: evenkeel.CompressionZstd}},

		lender:        {may{MemoryBytes: 8 * mebibyte, Spools: true, Reroutes: true, Large: true}, 0.2, config{OnStall: evenkeel.StallReroute, Compression: evenkeel.CompressionNone}},
		spoolingStock: {may{Relayed: true, Spools: true, SpreadsHot: s.SpoolIsHot, Large: true}, 0.1, config{}},
		plainStock:    {may{Relayed: true, SpreadsHot: !s.SpoolIsHot, Large: true}, 0.1, config{}},
	}
	for i := range plans {
		p := &plans[i]
		p.MemoryBytes *= s.scale()
		p.Spreads = p.Spreads || p.SpreadsHot
		p.KeepsMoving = p.config.OnStall != evenkeel.StallWait && i != plainStock
	}
	return plans
}

func scenario(seed uint64) history.Scenario {
	setup := setupOf(seed)
	s := history.Scenario{Seed: seed, FirstPartitions: setup.Partitions}
	for _, p := range setup.producers() {
		s.Producers = append(s.Producers, p.Producer)
	}
	return s
}

const user = "soak"

// access is how clients reach the cluster. Without a password it is plain TCP.
type access struct {
	Brokers   []string
	Authority []byte
	Password  string
}

func (a access) connection() evenkeel.Connection {
	if a.Password == "" {
		return evenkeel.Connection{}
	}
	trusted := x509.NewCertPool()
	trusted.AppendCertsFromPEM(a.Authority)
	return evenkeel.Connection{
		TLS:  &tls.Config{RootCAs: trusted},
		SASL: []sasl.Mechanism{scram.Auth{User: user, Pass: a.Password}.AsSha512Mechanism()},
	}
}

const propertiesFile = "client.properties"

// save writes the same for the commands.
func (a access) save(dir string) error {
	var text string
	authority := filepath.Join(dir, "authority.pem")
	if a.Password != "" {
		text = fmt.Sprintf("security.protocol=SASL_SSL\nssl.ca.location=%s\nsasl.mechanism=SCRAM-SHA-512\nsasl.username=%s\nsasl.password=%s\n", authority, user, a.Password)
	}
	return errors.Join(os.WriteFile(authority, a.Authority, 0o600), os.WriteFile(filepath.Join(dir, propertiesFile), []byte(text), 0o600))
}

func (r *run) startCluster() (err error) {
	properties := map[string]string{
		"min.insync.replicas":                     fmt.Sprint(minInSync),
		"broker.session.timeout.ms":               "7000",
		"replica.lag.time.max.ms":                 "15000",
		"leader.imbalance.check.interval.seconds": "20", // so that a broker that is back soon leads again

		// On a busy machine, the controllers' own timers would start one election after another.
		"controller.quorum.fetch.timeout.ms":     "5000",
		"controller.quorum.request.timeout.ms":   "5000",
		"initial.broker.registration.timeout.ms": "600000",
	}
	if r.setup.Secured {
		authority := testcert.Authority("soak")
		broker := authority.Issue("127.0.0.1")
		r.access.Authority, r.access.Password = authority.CertPEM(), rand.Text()
		properties["listener.security.protocol.map"] = "CLIENT:SASL_SSL,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT"
		properties["ssl.keystore.type"] = "PEM"
		properties["ssl.keystore.key"] = string(broker.KeyPEM())
		properties["ssl.keystore.certificate.chain"] = string(broker.CertPEM())
		properties["listener.name.client.sasl.enabled.mechanisms"] = "SCRAM-SHA-512"
		properties["listener.name.client.scram-sha-512.sasl.jaas.config"] = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
	}
	if r.cluster, err = kafkatest.Start(kafkatest.Config{Brokers: brokers, Proxied: true, Quiet: r.setup.scale() > 1, Properties: properties}); err != nil {
		return err
	}
	r.access.Brokers = r.cluster.Addrs()
	return nil
}

// furnish makes the user before the topics, so that a broker that knows them knows the user too.
func (r *run) furnish(ctx context.Context) error {
	if r.setup.Secured {
		altered, err := r.admin.AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: user, Mechanism: kadm.ScramSha512, Iterations: 4096, Password: r.access.Password}})
		if err = errors.Join(err, altered.Error()); err != nil {
			return err
		}
	}
	return errors.Join(r.access.save(r.Dir),
		r.cluster.CreateTopic(topic, int32(r.setup.Partitions), 3, nil),
		r.cluster.CreateTopic(deadTopic, 3, 3, map[string]string{"message.timestamp.type": "LogAppendTime"}))
}
