//go:build kafka

package cli

import (
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/audit"
	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/internal/top"
)

const policySource = `
import org.apache.kafka.common.errors.PolicyViolationException;

public class Policy implements org.apache.kafka.server.policy.CreateTopicPolicy {
	public void validate(RequestMetadata topic) {
		if (topic.configs().containsKey("unclean.leader.election.enable")) throw new PolicyViolationException("not yours to set");
	}
	public void configure(java.util.Map<String, ?> settings) {}
	public void close() {}
}`

// managedKafka is one broker with a policy for new topics, as managed services have.
type managedKafka struct {
	*kafkatest.Cluster
	tools string // a class path
}

func TestAdviceOnKafka(t *testing.T) {
	tools, err := kafkatest.Classpath("")
	succeed(t, err)
	source := clitest.TempFile(t, "Policy.java", policySource)
	if output, err := exec.CommandContext(t.Context(), "javac", "-cp", tools, source).CombinedOutput(); err != nil {
		t.Fatalf("javac: %v: %s", err, output)
	}
	k := managedKafka{tools: tools, Cluster: kafkatest.New(t, kafkatest.Config{
		Brokers: 1, Classpath: []string{filepath.Dir(source)}, Properties: map[string]string{"create.topic.policy.class.name": "Policy"},
	})}
	t.Run("a policy allows our topics", k.testPolicy)
	t.Run("lost records have one figure", k.testLost)
	t.Run("doctor's fixes work", k.testFixes)
}

func (k managedKafka) testPolicy(t *testing.T) {
	c := clitest.On(t, k.Addrs())
	c.Do("topic create forbidden --replicas 1 --set unclean.leader.election.enable=false").WantStatus(term.ExitFailed).WantStderr("not yours to set")
	c.Do("topic create allowed --replicas 1").WantStatus(term.ExitDone).WantStdout("default applies for min.insync.replicas and unclean")
	c.Do("keys release -t allowed k").WantStatus(term.ExitDone)
}

func (k managedKafka) testLost(t *testing.T) {
	c := clitest.On(t, k.Addrs())
	succeed(t, k.CreateTopic("cut", 1, 1, nil))
	var records []*kgo.Record
	began := time.Now()
	for i := range 100 {
		records = append(records, &kgo.Record{Key: []byte("k"), Timestamp: began.Add(time.Duration(i-100) * time.Minute)})
	}
	c.Put("cut", records...)
	c.Do("consume -t cut -g billing -c 10").WantStatus(term.ExitDone)
	var start kadm.Offsets
	start.AddOffset("cut", 0, 50, -1)
	deleted, err := c.Admin.DeleteRecords(t.Context(), start)
	succeed(t, err, deleted.Error())

	var s top.Snapshot
	c.Do("top -g billing --json --interval 100ms").WantStatus(term.ExitDone).Decode(&s)
	age := s.Time.Sub(records[50].Timestamp).Seconds()
	if got := s.Topics[0]; *got.Lag != 50 || *got.Lost != 40 || math.Abs(*got.LagSeconds/age-1) > 0.05 {
		t.Errorf("lag %d, %d lost, %.0f s for %.0f s", *got.Lag, *got.Lost, *got.LagSeconds, age)
	}
	c.Do("skew -t cut -g billing").WantStdout("has a lag of 50,", "has lost 40 records")
	c.Do("doctor -t cut --sample 10ms --timeout 30s").WantStatus(term.ExitFailed).
		WantStdout("group billing: topic cut: 40 records lost on partition 0", "50 records unread", "it has no members")
}

// testFixes runs the commands as they are printed, with Kafka's own tool.
func (k managedKafka) testFixes(t *testing.T) {
	c := clitest.On(t, k.Addrs())
	find := func(check string, args ...string) (fix string) {
		findings := clitest.Diagnose(t, args...).Findings
		if i := slices.IndexFunc(findings, func(f audit.Finding) bool { return f.Check == check }); i >= 0 {
			_, fix, _ = strings.Cut(findings[i].Fix, "kafka-configs.sh")
		}
		return fix
	}
	live := c.Args("--sample=0 --timeout=30s -t allowed")
	follow := func(check, fix string) {
		var output []byte
		var err error
		for _, class := range []string{"org.apache.kafka.tools.ConfigCommand", "kafka.admin.ConfigCommand"} { // It moved in Kafka 4.
			args := append([]string{"-XX:TieredStopAtLevel=1", "-cp", k.tools, class}, strings.Fields(fix)...)
			if output, err = exec.CommandContext(t.Context(), "java", args...).CombinedOutput(); !strings.Contains(string(output), "main class") {
				break
			}
		}
		if err != nil {
			t.Fatalf("%q: %v: %s", fix, err, output)
		}
		clitest.WaitUntil(t, func() bool { return find(check, live...) == "" })
	}
	if find("default-min-isr", live...) == "" {
		t.Fatal("the broker is safe already")
	}
	fix := find("default-min-isr", "--server-config", clitest.TempFile(t, "server.properties", "node.id=0\nmin.insync.replicas=1"))
	follow("default-min-isr", strings.Replace(fix, "HOST:PORT", k.Addrs()[0], 1))

	// A value that is stored for one broker outranks the cluster's default.
	altered, err := c.Admin.AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{{Name: audit.UncleanName, Value: new("true")}}, 0)
	succeed(t, err, altered[0].Err)
	clitest.WaitUntil(t, func() bool { return find("default-unclean-election", live...) != "" })
	follow("default-unclean-election", find("default-unclean-election", live...))
}
