package doctor

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/keeltest"
)

func TestDoctorChecksFilesWithoutACluster(t *testing.T) {
	const server = "\uFEFFnode.id = 1\r\nlisteners=PLAINTEXT://localhost:9092\r\nssl.key.password=hunter2\r\n"
	one, two := clitest.TempFile(t, "1.properties", server), clitest.TempFile(t, "2.properties", server)
	producer, consumer := clitest.TempFile(t, "p", "acks: 1"), clitest.TempFile(t, "c", "group.id=g")
	clitest.Diagnose(t, "--server-config", one, two).Want(t, "duplicate-broker-id of "+two, "advertised-loopback of "+one, "default-min-isr of "+one)
	clitest.Diagnose(t, "--producer-config", producer, "--consumer-config", consumer).Want(t, "acks of "+producer, "auto-commit of "+consumer)

	text := clitest.Run(t, "", "doctor", "--server-config", one, two).WantStatus(term.ExitFailed).WantStdout("Fix: min.insync.replicas=2", "Data can be lost")
	if strings.Count(text.Stdout, "default-min-isr") != 1 || strings.Contains(text.String(), "hunter2") {
		t.Errorf("want like findings together and no secret, got %v", text)
	}
	safe := clitest.TempFile(t, "safe", "acks=all")
	clitest.Run(t, "", "doctor", "--producer-config", safe).WantStatus(term.ExitDone).WantStdout("No findings in 1 file.")
	clitest.Run(t, "", "doctor", "--producer-config", safe, "--json").WantStdout(`"findings": []`)
	clitest.Run(t, "", "doctor", "--producer-config", safe+"x").WantStatus(term.ExitFailed).WantStderr(safe + "x")
}

func TestDoctorRefusesWrongUsage(t *testing.T) {
	for _, args := range []string{"", "file", "-X bootstrap.servers='127.0.0.1:1'", "--producer-config p -t orders", "-b 127.0.0.1:1 --timeout 0s", "-b 127.0.0.1:1 --producers 0"} {
		clitest.Run(t, "", strings.Fields("doctor "+args)...).WantStatus(term.ExitUsage)
	}
}

func TestDoctorOnlyReads(t *testing.T) {
	topics := map[string]int32{}
	for i := range doctorRows + 2 {
		topics[fmt.Sprint("t", i)] = 3
	}
	cluster := keeltest.New(t, keeltest.Config{Topics: topics})
	cluster.Fake().Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		switch r := request.(type) {
		case *kmsg.ApiVersionsRequest, *kmsg.DescribeConfigsRequest, *kmsg.DescribeLogDirsRequest,
			*kmsg.ListOffsetsRequest, *kmsg.ListGroupsRequest, *kmsg.OffsetFetchRequest:
		case *kmsg.MetadataRequest:
			if r.AllowAutoTopicCreation {
				t.Error("doctor could create a topic")
			}
		default:
			t.Errorf("doctor sent a %T", request)
		}
		return nil, nil, false
	})
	doctor := func(args ...string) clitest.Result {
		return clitest.Run(t, "", append([]string{"doctor", "--sample=1ms", "-b", cluster.Addrs()[0]}, args...)...)
	}
	doctor().WantStatus(term.ExitFailed).WantStdout("topic t4: min.insync.replicas=1", "and 2 more", "7 topics and 21 partitions", "COULD LOSE DATA")
	doctor("--all").WantStdout("topic t6: min.insync.replicas=1")
	doctor("-t", "t6", "--if-down", "1").WantStdout("If broker 1 died now", "1 partition that it leads", "1 topic and 3 partitions")
	doctor("-t", "nothing").WantStatus(term.ExitFailed).WantStderr(`no topic "nothing"`)
	doctor("--if-down", "9").WantStatus(term.ExitUsage).WantStderr("no broker 9")
}

func TestDoctorGoesOnWithoutSickBrokers(t *testing.T) {
	cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"t": 3}})
	cluster.BlackHole(0)
	cluster.Kill(1)
	clitest.Diagnose(t, "-b", strings.Join(cluster.Addrs(), ","), "--sample=0", "--timeout=2s").
		Want(t, "broker-unreachable of broker 0", "broker-unreachable of broker 1", "default-min-isr of broker 2", "min-isr-one of topic t")
}

func TestDoctorAndDashFReadSpringsYAML(t *testing.T) {
	cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"t": 3}})
	path := clitest.TempFile(t, "application.yml", `
spring:
  kafka:
    bootstrap-servers: 127.0.0.1:1
    consumer:
      group-id: billing
---
spring:
  config.activate.on-profile: prod
  kafka:
    bootstrap-servers: `+cluster.Addrs()[0]+`
    producer.properties:
      enable:
        idempotence: off
`)
	if d := clitest.Diagnose(t, "--producer-config", path, "--consumer-config", path); len(d.Findings) != 1 || d.Findings[0].Subject != path+" (profile prod)" ||
		d.Findings[0].Fix != "spring.kafka.producer.properties.enable.idempotence=true" {
		t.Errorf("got %+v", d.Findings)
	}
	clitest.Run(t, "", "doctor", "-F", path).WantStatus(term.ExitUsage).WantStderr("-X spring.profiles.active=NAME, from default, prod")
	clitest.Run(t, "", "doctor", "--sample=0", "-F", path, "-X", "spring.profiles.active=prod").WantStdout("1 topic and 3 partitions")
}

func TestDoctorNamesAnUnresolvedPlaceholder(t *testing.T) {
	path := clitest.TempFile(t, "server.properties", "node.id=${ID}\nadvertised.listeners=A-1://k-${ZONE}.example.com:9092\ndefault.replication.factor=3\nmin.insync.replicas=2")
	clitest.Run(t, "", "doctor", "--server-config", path).WantStatus(term.ExitFailed).
		WantStdout("node.id has the unresolved placeholder ${ID}", "advertised.listeners has the unresolved placeholder ${ZONE}", "1 file: 1 unknown.")
}
