//go:build kafka

package cli

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

// permissions is the table of docs/connecting.md. T is a topic that holds a
// record, G a group that has committed, R the releases of T, and L the ledger of
// T-dead. Without a grant that ends in "?", the command says so and goes on.
var permissions = map[string]string{
	"produce -t T":                          "Write topic T",
	"produce -t T --spread all":             "Write topic T, DescribeConfigs topic T",
	"produce -t T --strategy random":        "Write topic T, DescribeConfigs topic T",
	"produce -t T --on-stall reroute":       "Write topic T, DescribeConfigs topic T",
	"produce -t T --spread released":        "Write topic T, DescribeConfigs topic T, Read topic R",
	"produce -t T --spread hot":             "Write topic T, DescribeConfigs topic T, Read topic R?",
	"produce -t T --follow-lag G --rate 10": "Write topic T, Describe group G?",

	"consume -e -t T":      "Read topic T",
	"consume -e -t T -g G": "Read topic T, Read group G",
	"consume -e -t T --exec false --attempts 1 --dead-letter T-dead": "Read topic T, Write topic T-dead",

	"consume -e -t T --post URL": "Read topic T",

	"redrive -t T-dead":                   "Read topic T-dead, Write topic T, Read topic L, Write topic L, Write transaction L",
	"group move -g G -t T --to end --yes": "Read topic T, Read group G",

	"keys list -t T":      "Describe topic T, Read topic R",
	"keys release -t T k": "Describe topic T, Read topic R, Write topic R, Create topic R",

	"http ship -t T":                        "Write topic T, DescribeConfigs topic T, Read topic R",
	"http extract -e -t T --samples 1":      "Read topic T, Read topic R",
	"http extract -e -t T --samples 1 -g G": "Read topic T, Read group G, Read topic R, Write topic R, Create topic R",
	"http rules -t T":                       "Describe topic T, Read topic R",

	"skew -t T":            "Read topic T",
	"skew -t T -g G":       "Read topic T, Describe group G",
	"top --once -t T":      "Describe topic T",
	"top --once -t T -g G": "Describe topic T, Describe group G?",

	"topic create T-new --replicas 1": "Create topic T-new",
	"plan -t T":                       "Describe topic T",
	"plan --measure -y --replicas 1 --steps 1 --max-bytes 10kB": "Create topic evenkeel-measure-*, Write topic evenkeel-measure-*, Delete topic evenkeel-measure-*",
}

const requestLine = `{"method":"GET","url":"http://shop.example/item?id=1"}` + "\n"

var (
	placeholder = regexp.MustCompile(`\b([TGRL]|URL)\b`)
	denial      = regexp.MustCompile(`AUTHORIZATION_FAILED|permission denied|no permission`)
)

// testPermissions runs each command with all its grants, and without each one.
func (k *securedKafka) testPermissions(t *testing.T) {
	type attempt struct{ user, command, lacks string }
	attempts := map[string]attempt{}
	service := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer service.Close()
	for command, list := range permissions {
		grants := strings.Split(list, ", ")
		for _, lacks := range append(slices.Clone(grants), "nothing") {
			user := fmt.Sprint("u", len(attempts))
			names := map[string]string{"T": user + "-t", "G": user + "-g", "R": user + "-t.evenkeel-releases", "L": user + "-t-dead.evenkeel-redriven", "URL": service.URL}
			fill := func(text string) string {
				return placeholder.ReplaceAllStringFunc(text, func(letter string) string { return names[letter] })
			}
			for _, grant := range grants {
				if grant != lacks {
					k.allow(t, user, strings.TrimSuffix(fill(grant), "?"))
				}
			}
			attempts[command+" without "+lacks] = attempt{user, fill(command), lacks}
		}
	}
	together(t, attempts, func(t *testing.T, _ string, a attempt) {
		k.prepareFor(t, a.user, a.command)
		// At 10 a second, these outlast the 5 s after which an unknown lag is reported.
		result := runWith(t, k.withPassword("PLAIN", a.user, rightPassword), strings.Repeat(requestLine, 80), a.command)
		if says, want := denial.MatchString(result.String()), a.lacks != "nothing"; says != want {
			t.Errorf("want a denial %v, got %v", want, result)
		}
		if a.lacks == "nothing" || strings.HasSuffix(a.lacks, "?") {
			result.WantStatus(term.ExitDone)
		} else {
			result.WantStatus(term.ExitFailed)
		}
	})
}

func (k *securedKafka) prepareFor(t *testing.T, user, command string) {
	topic, group := user+"-t", user+"-g"
	succeed(t, k.CreateTopic(topic, 1, 1, nil))
	clitest.Run(t, requestLine, "http", "ship", "-b", k.Addrs()[0], "-t", topic, "--on-stall", "wait").WantStatus(term.ExitDone)
	if strings.Contains(command, topic+"-dead") {
		succeed(t, k.CreateTopic(topic+"-dead", 1, 1, nil))
	}
	if strings.HasPrefix(command, "redrive") { // One letter is in the ledger, and one is not.
		c, giveUp := clitest.On(t, k.Addrs()), "consume -c 1 -t "+topic+" --dead-letter "+topic+"-dead"
		c.Do(giveUp, "--exec", "exit 65").WantStatus(term.ExitDone)
		c.Do("redrive -t", topic+"-dead").WantStatus(term.ExitDone)
		c.Do(giveUp, "-o", "1", "--exec", "exit 65").WantStatus(term.ExitDone)
	}
	createsR := strings.HasPrefix(command, "keys release") || strings.HasPrefix(command, "http extract") && strings.Contains(command, group)
	if !createsR {
		clitest.Run(t, "", "keys", "release", "-b", k.Addrs()[0], "-t", topic, "k").WantStatus(term.ExitDone)
	}
	if strings.Contains(command, group) {
		var offsets kadm.Offsets
		offsets.AddOffset(topic, 0, 0, -1)
		succeed(t, k.admin.CommitAllOffsets(t.Context(), group, offsets))
	}
}

func (k *securedKafka) testHashWithoutRead(t *testing.T) {
	k.allow(t, "blind", "Write topic hashed")
	k.allow(t, "seeing", "Write topic hashed", "Read topic hashed")
	succeed(t, k.CreateTopic("hashed", 12, 1, nil))
	c := clitest.On(t, k.Addrs())
	c.Pipe(manyKeys(), "produce -t hashed -K: --hash crc32").WantStatus(term.ExitDone)
	c.Do("skew -t hashed").WantStdout("hash with crc32") // A broker's first fetch can outlast the check.
	runWith(t, k.withToken("seeing", rightPassword), "k:v", "produce -t hashed -K:").WantStatus(term.ExitFailed).WantStderr("Add --hash crc32")
	if result := runWith(t, k.withToken("blind", rightPassword), "k:v", "produce -t hashed -K:").WantStatus(term.ExitDone); denial.MatchString(result.String()) {
		t.Errorf("got %v", result)
	}
}

func (k *securedKafka) testUnsafeBroker(t *testing.T) {
	clitest.Diagnose(t, "-b", k.Addrs()[0], "-t", "open", "--sample=0").Want(t,
		"replica-lag-time of broker 0", "default-replication-factor of broker 0", "default-min-isr of broker 0",
		"default-unclean-election of broker 0", "transaction-replication of broker 0", "unclean-election of topic open")
	clitest.CreateTopic(t, k.Addrs()[0], "lonely").WantStatus(term.ExitUsage).WantStderr("only 1 broker up")
	clitest.CreateTopic(t, k.Addrs()[0], "open --if-not-exists").WantStatus(term.ExitDone)
}

func (k *securedKafka) testDoctorDenied(t *testing.T) {
	grants := map[string]string{ // and what is unknown without each
		"Describe topic *":        "topics-hidden of cluster",
		"DescribeConfigs topic *": "settings-unreadable of topic open",
		"DescribeConfigs cluster": "settings-unreadable of broker 0",
		"Describe cluster":        "rates-unreadable of ",
		"Describe group *":        "group-unreadable of group watched",
		"nothing":                 "",
	}
	var offsets kadm.Offsets
	offsets.AddOffset("open", 0, 0, -1)
	succeed(t, k.admin.CommitAllOffsets(t.Context(), "watched", offsets))
	producer := clitest.TempFile(t, "producer.properties", "acks=all")
	grants["Describe cluster"] += producer
	together(t, grants, func(t *testing.T, lacks, want string) {
		user := "doctor-" + strings.NewReplacer(" ", "-", "*", "").Replace(lacks)
		for grant := range grants {
			if grant != lacks && grant != "nothing" {
				k.allow(t, user, grant)
			}
		}
		succeed(t, k.CreateTopic(user, 1, 1, nil))
		var d clitest.Diagnosis
		runWith(t, k.withToken(user, rightPassword), "", "doctor --json --timeout 30s --sample 1ms --producer-config "+producer).Decode(&d)
		if want != "" {
			d.Want(t, want)
		}
		for _, f := range d.Findings {
			if want == "" && f.Severity == "unknown" || f.Check+" of "+f.Subject == want && f.Severity != "unknown" {
				t.Errorf("got %+v", f)
			}
		}
	})
}

func manyKeys() string {
	var lines strings.Builder
	for i := range 2001 {
		fmt.Fprintf(&lines, "user-%d:v\n", i)
	}
	return lines.String()
}
