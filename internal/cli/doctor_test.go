package cli

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/keeltest"
)

// diagnose runs doctor, and checks that its status agrees with its findings.
func diagnose(t *testing.T, args ...string) diagnosis {
	t.Helper()
	var d diagnosis
	result := runCLI(t, "", append([]string{"doctor", "--json"}, args...)...)
	result.decode(&d)
	result.wantStatus(min(len(d.Findings), exitFailed))
	return d
}

// missing returns those of "check of subject" that were not found.
func (d diagnosis) missing(wanted ...string) []string {
	for _, f := range d.Findings {
		wanted = slices.DeleteFunc(slices.Clone(wanted), func(want string) bool { return want == f.Check+" of "+f.Subject })
	}
	return wanted
}

func (d diagnosis) want(t *testing.T, wanted ...string) {
	t.Helper()
	if missing := d.missing(wanted...); len(missing) > 0 {
		t.Errorf("want %q among %+v", missing, d.Findings)
	}
}

func TestDoctorChecksFilesWithoutACluster(t *testing.T) {
	const server = "\uFEFFnode.id = 1\r\nlisteners=PLAINTEXT://localhost:9092\r\nssl.key.password=hunter2\r\n"
	one, two := tempFile(t, "1.properties", server), tempFile(t, "2.properties", server)
	producer, consumer := tempFile(t, "p", "acks: 1"), tempFile(t, "c", "group.id=g")
	diagnose(t, "--server-config", one, two).want(t, "duplicate-broker-id of "+two, "advertised-loopback of "+one, "default-min-isr of "+one)
	diagnose(t, "--producer-config", producer, "--consumer-config", consumer).want(t, "acks of "+producer, "auto-commit of "+consumer)

	text := runCLI(t, "", "doctor", "--server-config", one, two).wantStatus(exitFailed).wantStdout("Fix: min.insync.replicas=2", "Data can be lost")
	if strings.Count(text.stdout, "default-min-isr") != 1 || strings.Contains(text.String(), "hunter2") {
		t.Errorf("want like findings together and no secret, got %v", text)
	}
	safe := tempFile(t, "safe", "acks=all")
	runCLI(t, "", "doctor", "--producer-config", safe).wantStatus(exitDone).wantStdout("No findings in 1 file.")
	runCLI(t, "", "doctor", "--producer-config", safe, "--json").wantStdout(`"findings": []`)
	runCLI(t, "", "doctor", "--producer-config", safe+"x").wantStatus(exitFailed).wantStderr(safe + "x")
}

func TestDoctorRefusesWrongUsage(t *testing.T) {
	for _, args := range []string{"", "file", "--producer-config p -t orders", "-b 127.0.0.1:1 --timeout 0s", "-b 127.0.0.1:1 --producers 0"} {
		runCLI(t, "", strings.Fields("doctor "+args)...).wantStatus(exitUsage)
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
		case *kmsg.ApiVersionsRequest, *kmsg.DescribeConfigsRequest, *kmsg.DescribeLogDirsRequest:
		case *kmsg.MetadataRequest:
			if r.AllowAutoTopicCreation {
				t.Error("doctor could create a topic")
			}
		default:
			t.Errorf("doctor sent a %T", request)
		}
		return nil, nil, false
	})
	doctor := func(args ...string) cliResult {
		return runCLI(t, "", append([]string{"doctor", "--sample=1ms", "-b", cluster.Addrs()[0]}, args...)...)
	}
	doctor().wantStatus(exitFailed).wantStdout("topic t4: min.insync.replicas=1", "and 2 more", "7 topics and 21 partitions", "COULD LOSE DATA")
	doctor("--all").wantStdout("topic t6: min.insync.replicas=1")
	doctor("-t", "t6", "--if-down", "1").wantStdout("If broker 1 died now", "1 partition that it leads", "1 topic and 3 partitions")
	doctor("-t", "nothing").wantStatus(exitFailed).wantStderr(`no topic "nothing"`)
	doctor("--if-down", "9").wantStatus(exitUsage).wantStderr("no broker 9")
}

func TestDoctorGoesOnWithoutSickBrokers(t *testing.T) {
	cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"t": 3}})
	cluster.BlackHole(0)
	cluster.Kill(1)
	diagnose(t, "-b", strings.Join(cluster.Addrs(), ","), "--sample=0", "--timeout=2s").
		want(t, "broker-unreachable of broker 0", "broker-unreachable of broker 1", "default-min-isr of broker 2", "min-isr-one of topic t")
}
