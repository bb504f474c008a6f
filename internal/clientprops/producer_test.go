package clientprops

import (
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel"
)

func TestJavaAndLibrdkafkaNamesAgree(t *testing.T) {
	want := evenkeel.ProducerConfig{
		Brokers: []string{"a:1"}, Connection: evenkeel.Connection{ClientID: "me"},
		Acks: evenkeel.AcksLeader, Compression: evenkeel.CompressionZstd, Linger: -1, BatchBytes: 65536,
		MaxRecordBytes: 5000, RequestBytes: 5000, MemoryBytes: 32 << 20, DeliveryTimeout: time.Minute,
		RequestTimeout: 30 * time.Second, MetadataInterval: 9 * time.Second,
	}
	const both = " client.id=me batch.size=65536 request.timeout.ms=30000 enable.idempotence=false"
	for _, text := range []string{
		"bootstrap.servers=a:1 acks=1 compression.type=zstd linger.ms=0 max.request.size=5000 " +
			"buffer.memory=33554432 delivery.timeout.ms=60000 metadata.max.age.ms=9000 retries=2147483647" + both,
		"metadata.broker.list=a:1 request.required.acks=1 compression.codec=ZSTD queue.buffering.max.ms=0.0 " +
			"message.max.bytes=5000 queue.buffering.max.kbytes=32768 message.timeout.ms=60000 " +
			"topic.metadata.refresh.interval.ms=9000" + both,
	} {
		got, warnings, err := parsed(t, strings.Fields(text)...).Producer()
		if err != nil || warnings != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s:\ngot %+v, %v, %v", text, got, warnings, err)
		}
	}
}

func TestTheLaterMemorySettingWinsInEitherUnit(t *testing.T) {
	for _, text := range []string{"buffer.memory=33554432 queue.buffering.max.kbytes=2048", "queue.buffering.max.kbytes=32768 buffer.memory=2097152"} {
		if got, _, err := parsed(t, strings.Fields(text)...).Producer(); err != nil || got.MemoryBytes != 2<<20 {
			t.Errorf("%s: got %d, %v", text, got.MemoryBytes, err)
		}
	}
}

func TestWhatBearsOnSecurityOrDurabilityIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"transactional.id=t":               "transactional.id is not supported",
		"partitioner.class=com.Mine":       "partitioner.class is not supported",
		"interceptor.classes=com.Encrypt":  "interceptor.classes is not supported",
		"ssl.crl.location=/crl":            "ssl.crl.location is not supported",
		"Security.Protocol=SSL":            "Security.Protocol is not supported",
		"acks=2":                           "acks: want one of",
		"acks=1 enable.idempotence=true":   "needs acks=all",
		"enable.idempotence=false":         "always idempotent",
		"retries=0":                        "retries: 0 is not supported",
		"linger.ms=soon":                   "linger.ms: want a number",
		"sasl.password=" + secret:          "security.protocol is not",
		"ssl.ca.location=/ca":              "security.protocol is not",
		"bootstrap.servers=SASL_SSL://a:1": "security.protocol is not",
		"security.protocol=" + secret:      "security.protocol: want one of",
	} {
		_, _, err := parsed(t, strings.Fields(text)...).Producer()
		wantError(t, err, want)
	}
}

func TestOtherPropertiesAreNamedWithoutTheirValues(t *testing.T) {
	_, warnings, err := parsed(t, "basic.auth.user.info=me:"+secret, "schema.registry.ssl.key.password="+secret,
		"security.protocol=PLAINTEXT", "sasl.password="+secret, "retries=3").Producer()
	want := []string{
		"sasl.password has no effect because security.protocol is PLAINTEXT",
		"basic.auth.user.info is not supported and has no effect",
		"schema.registry.ssl.key.password is not supported and has no effect",
		"retries sets no limit: a record is retried until delivery.timeout.ms",
	}
	if err != nil || !slices.Equal(warnings, want) {
		t.Errorf("got %q, %v", warnings, err)
	}
}

func TestOneFileServesEveryRole(t *testing.T) {
	p := parsed(t, "acks=all", "linger.ms=10", "request.timeout.ms=20000", "group.id=g", "enable.auto.commit=false",
		"isolation.level=read_committed", "session.timeout.ms=45000", "client.dns.lookup=use_all_dns_ips")
	if _, warnings, err := p.Producer(); err != nil || warnings != nil {
		t.Errorf("producer: %v, %v", warnings, err)
	}
	if _, warnings, err := p.Connection(); err != nil || warnings != nil {
		t.Errorf("connection: %v, %v", warnings, err)
	}
}
