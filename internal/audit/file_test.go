package audit

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evenkeel/evenkeel/internal/clientprops"
)

// file takes name=value pairs, separated by spaces.
func file(t *testing.T, role clientprops.Role, name, pairs string) File {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(strings.ReplaceAll(pairs, " ", "\n")), 0o600); err != nil {
		t.Fatal(err)
	}
	f, err := ReadFile(path, role)
	if err != nil {
		t.Fatal(err)
	}
	f.Path = name
	return f
}

const (
	producer = clientprops.ProducerRole
	consumer = clientprops.ConsumerRole
	server   = clientprops.ServerRole
)

func wantChecks(t *testing.T, role clientprops.Role, check func(File) []Finding, cases map[string]string) {
	t.Helper()
	for pairs, want := range cases {
		if got := strings.ReplaceAll(summary(check(file(t, role, "f", pairs))), " of f", ""); got != want {
			t.Errorf("%s: got %q, want %q", pairs, got, want)
		}
	}
}

func TestProducerFiles(t *testing.T) {
	wantChecks(t, producer, CheckProducer, map[string]string{
		"bootstrap.servers=k:9092": "",
		"acks=ALL retries=20":      "",
		"acks=1":                   "acks; idempotence",
		"acks=0":                   "acks; idempotence",
		"acks=two":                 "settings-unreadable",
		"enable.idempotence=false": "idempotence",
		"max.in.flight.requests.per.connection=6": "idempotence",
		"retries=0":                "idempotence; retries",
		"retries=3":                "retries",
		"delivery.timeout.ms=5000": "retries",

		"request.required.acks=-1":                     "idempotence", // off by default in librdkafka
		"message.timeout.ms=0 enable.idempotence=true": "",

		"spring.kafka.producer.acks=1":                              "acks; idempotence",
		"spring.kafka.producer.properties.enable.idempotence=false": "idempotence",
		"producer.acks=all producer.override.acks=0":                "acks; idempotence",

		connectWorker: "idempotence",
		connectWorker + "enable.idempotence=true acks=0":      "idempotence", // These are not for the tasks' producers.
		connectWorker + "producer.enable.idempotence=true":    "",
		connectWorker + "exactly.once.source.support=enabled": "",
		"connector.class=C producer.override.linger.ms=5":     "idempotence",
		"application.id=app bootstrap.servers=k:9092":         "",

		connectWorker + "exactly.once.source.support=enabled producer.enable.idempotence=false": "", // Connect overrules it.
		"application.id=app processing.guarantee=exactly_once_v2 enable.idempotence=false":      "",

		mirror: "idempotence",
		mirror + "b.producer.enable.idempotence=true":                                      "",
		mirror + "b.exactly.once.source.support=enabled producer.acks=0 a.producer.acks=0": "", // Neither reaches b's producer.
		mirror + "b->a.enabled=true a->b.producer.override.acks=1":                         "acks (flow a->b); idempotence (flow a->b); idempotence (flow b->a)",
		mirror + "a->b.enabled=false":                                                      "file-unrecognised",

		"spring.kafka.producer.properties[enable.idempotence]=false":                                              "idempotence",
		"spring.kafka.producer.acks=0 #--- spring.config.activate.on-profile=test spring.kafka.producer.acks=all": "acks (no profile); idempotence (no profile)",
		"spring.application.name=a #--- spring.profiles=prod spring.kafka.producer.acks=all":                      "",
		"spring.kafka.producer.acks=${UNSET_ACKS:0}":                                                              "acks; idempotence",
		"spring.kafka.producer.acks=${UNSET_ACKS}":                                                                "settings-unreadable",
		"spring.kafka.client-id=${UNSET_ID}":                                                                      "", // It is not checked.
		"spring.kafka.client-id=a spring.kafka.producer.enable-idempotence=false":                                 "settings-unreadable",
		"spring.kafka.client-id=a spring.kafka.properties.enable-idempotence=false":                               "settings-unreadable",
		"spring.kafka.client-id=a shop.kafka.acks=0 shop.http.retries=0":                                          "settings-unreadable",
		"spring.kafka.client-id=a spring.config.import=more.yml":                                                  "settings-unreadable",
		"spring.cloud.stream.kafka.binder.brokers=k":                                                              "file-unrecognised; settings-unreadable",
		"spring.application.name=a acks=0":                                                                        "acks; idempotence",

		"":                       "file-unrecognised",
		"node.id=1 log.dirs=/kf": "file-unrecognised",
	})
}

func TestConsumerFiles(t *testing.T) {
	wantChecks(t, consumer, CheckConsumer, map[string]string{
		"group.id=g":                                     "auto-commit",
		"enable.auto.commit=false":                       "",
		"enable.auto.commit=no":                          "settings-unreadable",
		"enable.auto.offset.store=false":                 "",
		"spring.kafka.consumer.enable-auto-commit=false": "",
		"acks=all": "file-unrecognised",

		"spring.kafka.consumer.group-id=g":              "",
		"spring.kafka.consumer.enable-auto-commit=true": "auto-commit",
		connectWorker: "",
		mirror + "a.consumer.enable.auto.commit=true":                         "",
		"spring.kafka.consumer.enableAutoCommit=on":                           "auto-commit",
		connectWorker + "consumer.enable.auto.commit=true":                    "auto-commit",
		"application.id=app bootstrap.servers=k:9092 enable.auto.commit=true": "",
	})
}

const mirror = "clusters=a,b a.bootstrap.servers=a:9092 a->b.enabled=true "

const connectWorker = "bootstrap.servers=k:9092 group.id=workers key.converter=C offset.storage.topic=offsets "

func TestAFixIsALineThatCuresTheFile(t *testing.T) {
	for _, pairs := range []string{
		connectWorker, mirror, "spring.kafka.producer.properties[enable.idempotence]=false", "connector.class=C", "spring.kafka.producer.retries=3", "request.required.acks=-1",
		"spring.kafka.properties.enable.idempotence=false", "producer.acks=all producer.override.delivery.timeout.ms=100",
	} {
		before := CheckProducer(file(t, producer, "f", pairs))
		if len(before) != 1 {
			t.Fatalf("%s: got %+v", pairs, before)
		}
		if after := CheckProducer(file(t, producer, "f", pairs+" "+before[0].Fix)); len(after) > 0 {
			t.Errorf("%s with %s: got %+v", pairs, before[0].Fix, after)
		}
	}
}

const safeServer = "node.id=1 advertised.listeners=PLAINTEXT://k1:9092 default.replication.factor=3 min.insync.replicas=2 "

func TestServerFiles(t *testing.T) {
	wantChecks(t, server, func(f File) []Finding { return CheckServers([]File{f}) }, map[string]string{
		safeServer:                 "",
		"node.id=1":                "advertised-missing; default-min-isr; default-replication-factor",
		"process.roles=controller": "default-min-isr; default-replication-factor",
		"KAFKA_NODE_ID=1":          "file-unrecognised",

		safeServer + "offsets.topic.replication.factor=1":         "offsets-replication",
		safeServer + "transaction.state.log.replication.factor=1": "min-isr-above-replicas; transaction-replication",
		safeServer + "transaction.state.log.min.isr=1":            "min-isr-one",
		safeServer + "unclean.leader.election.enable=true":        "default-unclean-election",
		safeServer + "replica.lag.time.max.ms=500":                "replica-lag-time",

		safeServer + "advertised.listeners=A://localhost:9092":                           "advertised-loopback",
		safeServer + "advertised.listeners= listeners=A://0.0.0.0:9092":                  "advertised-wildcard",
		safeServer + "advertised.listeners=A://${HOST}:9092":                             "settings-unreadable",
		safeServer + `advertised.listeners="A://k:9092"`:                                 "settings-unreadable",
		safeServer + "advertised.listeners=A://k:1,C://:2 controller.listener.names=C,D": "",
	})
}

func TestServerFilesAreComparedWithEachOther(t *testing.T) {
	a, b := file(t, server, "a", safeServer), file(t, server, "b", strings.Replace(safeServer, "node.id", "broker.id", 1))
	if got, want := summary(CheckServers([]File{a, b})), "duplicate-broker-id of b; duplicate-listener of b"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := CheckServers([]File{a, a}); len(got) > 0 {
		t.Errorf("one file named twice: %+v", got)
	}
}

func TestMalformedValuesAreNotQuoted(t *testing.T) {
	const secret = "hunter2"
	all := append(CheckProducer(file(t, producer, "p", "acks="+secret+" retries="+secret)), CheckServers([]File{file(t, server, "s", safeServer+"advertised.listeners="+secret)})...)
	if len(all) != 3 || strings.Contains(fmt.Sprint(all), secret) {
		t.Errorf("got %+v", all)
	}
}
