//go:build kafka

package cli

import (
	"context"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
	"github.com/evenkeel/evenkeel/internal/testing/testcert"
)

const (
	// Every password, right or wrong, holds secretMark, and so does no output.
	secretMark    = "s3cr3t"
	rightPassword = secretMark + "-right"
	wrongPassword = secretMark + "-wrong"

	// tokenStart is how every token begins: {"alg":"none"}.
	tokenStart = "eyJhbGciOiJub25lIn0"

	plainUsers = 100
	jaasPrefix = "org.apache.kafka.common.security."
)

// securedKafka is one broker with ACLs, a SASL_SSL listener and a mutual TLS
// one. Its plaintext listener belongs to the administrator.
type securedKafka struct {
	*kafkatest.Cluster
	client *kgo.Client
	admin  *kadm.Client

	ca               testcert.Party
	caFile           string
	saslAddr, mutual string
	tokenURL         string
	tokenCA          string
}

// TestSecuredKafka shares one broker, since starting it takes most of the time.
func TestSecuredKafka(t *testing.T) {
	k := startSecuredKafka(t)
	t.Run("every way to sign in", k.testSigningIn)
	t.Run("a failure to sign in names its cause", k.testRefusals)
	t.Run("a session is renewed under load", k.testRenewal)
	t.Run("a user who may only read is told so", k.testReadOnlyUser)
	t.Run("the library names a denied topic", k.testLibraryDenied)
	t.Run("doctor finds unsafe broker settings", k.testUnsafeBroker) // before redrive makes the transaction topic
	t.Run("each feature needs its ACLs and no more", k.testPermissions)
	t.Run("the check of the hash needs no ACL", k.testHashWithoutRead)
	t.Run("doctor calls what it may not read unknown", k.testDoctorDenied)
}

func startSecuredKafka(t *testing.T) *securedKafka {
	k := &securedKafka{ca: testcert.Authority("ca")}
	broker := k.ca.Issue("127.0.0.1")
	users := fmt.Sprintf(" user_alice=%q", rightPassword)
	for i := range plainUsers {
		users += fmt.Sprintf(" user_u%d=%q", i, rightPassword)
	}
	const secure = "listener.name.secure."
	k.Cluster = kafkatest.New(t, kafkatest.Config{
		Brokers:   1,
		Listeners: map[string]string{"SECURE": "SASL_SSL", "MUTUAL": "SSL"},
		Properties: map[string]string{
			"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users":           "User:ANONYMOUS",

			"ssl.keystore.type":                    "PEM",
			"ssl.keystore.key":                     string(broker.KeyPEM()),
			"ssl.keystore.certificate.chain":       string(broker.CertPEM()),
			"ssl.truststore.type":                  "PEM",
			"ssl.truststore.certificates":          string(k.ca.CertPEM()),
			"listener.name.mutual.ssl.client.auth": "required",

			secure + "sasl.enabled.mechanisms":        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
			secure + "plain.sasl.jaas.config":         jaasPrefix + "plain.PlainLoginModule required" + users + ";",
			secure + "scram-sha-256.sasl.jaas.config": jaasPrefix + "scram.ScramLoginModule required;",
			secure + "scram-sha-512.sasl.jaas.config": jaasPrefix + "scram.ScramLoginModule required;",
			secure + "oauthbearer.sasl.jaas.config":   jaasPrefix + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,

			secure + "oauthbearer.connections.max.reauth.ms": "3000",

			// For doctor to find, beside the defaults of a lone broker.
			"replica.lag.time.max.ms":        "5000",
			"unclean.leader.election.enable": "true",
		},
	})
	k.saslAddr, k.mutual = k.ListenerAddrs("SECURE")[0], k.ListenerAddrs("MUTUAL")[0]
	k.caFile = propertyFile(t, k.ca.CertPEM())
	k.client = adminOf(t, k.Cluster)
	k.admin = kadm.NewClient(k.client)
	k.serveTokens(t)

	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := k.admin.AlterUserSCRAMs(t.Context(), nil, []kadm.UpsertSCRAM{{User: "alice", Mechanism: mechanism, Iterations: 4096, Password: rightPassword}})
		succeed(t, err, altered.Error())
	}
	for _, user := range []string{"alice", "CN=alice"} {
		k.allow(t, user, "Write topic open*", "Read topic open*", "Read group open*", "Describe topic described")
	}
	succeed(t, k.CreateTopic("described", 1, 1, nil), k.CreateTopic("closed", 1, 1, nil), k.CreateTopic("open", 1, 1, nil))
	return k
}

func succeed(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

func adminOf(t *testing.T, cluster *kafkatest.Cluster) *kgo.Client {
	client, err := cluster.Client()
	succeed(t, err)
	t.Cleanup(client.Close)
	return client
}

// propertyFile returns a path that can be a property's value.
func propertyFile(t *testing.T, content []byte) string {
	return filepath.ToSlash(clitest.TempFile(t, "file", string(content)))
}

// serveTokens issues unsigned tokens, which Kafka's default validator takes.
// The client "expired" gets one that the broker will refuse.
func (k *securedKafka) serveTokens(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id, secret, _ := r.BasicAuth()
		if secret != rightPassword {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"error":"invalid_client","error_description":"%s is wrong"}`, secret)
			return
		}
		expires := time.Now().Add(time.Hour)
		if id == "expired" {
			expires = time.Now().Add(-time.Minute)
		}
		claims := fmt.Appendf(nil, `{"sub":%q,"iat":%d,"exp":%d}`, id, time.Now().Add(-time.Hour).Unix(), expires.Unix())
		fmt.Fprintf(w, `{"access_token":"%s.%s.","expires_in":2}`, tokenStart, base64.RawURLEncoding.EncodeToString(claims))
	}))
	t.Cleanup(server.Close)
	k.tokenURL, k.tokenCA = server.URL, propertyFile(t, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}))
}

// allow takes grants such as "Read topic t", "Write topic prefix*" and "Describe cluster".
// The broker has them once it lists a topic that was created later.
func (k *securedKafka) allow(t *testing.T, user string, grants ...string) {
	t.Helper()
	operations := map[string]kadm.ACLOperation{
		"Read": kadm.OpRead, "Write": kadm.OpWrite, "Create": kadm.OpCreate, "Delete": kadm.OpDelete,
		"Describe": kadm.OpDescribe, "DescribeConfigs": kadm.OpDescribeConfigs,
	}
	for _, grant := range grants {
		words := append(strings.Fields(grant), "")
		acl := kadm.NewACLs().Allow("User:" + user).Operations(operations[words[0]]).ResourcePatternType(kadm.ACLPatternLiteral)
		if prefix, ok := strings.CutSuffix(words[2], "*"); ok && prefix != "" {
			words[2] = prefix
			acl.ResourcePatternType(kadm.ACLPatternPrefixed)
		}
		switch words[1] {
		case "topic":
			acl.Topics(words[2])
		case "group":
			acl.Groups(words[2])
		case "transaction":
			acl.TransactionalIDs(words[2])
		default:
			acl.Clusters()
		}
		results, err := k.admin.CreateACLs(t.Context(), acl)
		succeed(t, err)
		succeed(t, results[0].Err)
	}
}

func (k *securedKafka) withPassword(mechanism, user, password string) string {
	return fmt.Sprintf("bootstrap.servers=%s\nsecurity.protocol=SASL_SSL\nssl.ca.location=%s\nsasl.mechanisms=%s\nsasl.username=%s\nsasl.password=%s\n",
		k.saslAddr, k.caFile, mechanism, user, password)
}

func (k *securedKafka) withToken(id, secret string) string {
	return fmt.Sprintf("bootstrap.servers=%s\nsecurity.protocol=SASL_SSL\nssl.ca.location=%s\nsasl.mechanism=OAUTHBEARER\n"+
		"sasl.oauthbearer.token.endpoint.url=%s\nhttps.ca.location=%s\nsasl.oauthbearer.client.id=%s\nsasl.oauthbearer.client.secret=%s\n",
		k.saslAddr, k.caFile, k.tokenURL, k.tokenCA, id, secret)
}

// runWith runs a command with these properties. It fails the test if the command
// hangs or prints a secret.
func runWith(t *testing.T, properties, stdin, command string) clitest.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	start := time.Now()
	result := clitest.RunContext(ctx, t, stdin, append(strings.Fields(command), "-F", propertyFile(t, []byte(properties)))...)
	t.Logf("%s: status %d after %.1f s\n%s", command, result.Status, time.Since(start).Seconds(), result.Stderr)
	if ctx.Err() != nil {
		t.Errorf("%s hung: %v", command, result)
	}
	wantNoSecret(t, result.String())
	return result
}

func wantNoSecret(t *testing.T, text string) {
	t.Helper()
	if strings.Contains(text, secretMark) || strings.Contains(text, tokenStart) || strings.Contains(text, "PRIVATE KEY") {
		t.Errorf("a secret is in: %s", text)
	}
}

// together runs subtests at once, however few the cores: they mostly wait.
func together[C any](t *testing.T, cases map[string]C, run func(t *testing.T, name string, c C)) {
	var running sync.WaitGroup
	room := make(chan struct{}, 12)
	for name, c := range cases {
		running.Go(func() {
			room <- struct{}{}
			defer func() { <-room }()
			t.Run(name, func(t *testing.T) { run(t, name, c) })
		})
	}
	running.Wait()
}
