package sidecar

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/xdg-go/scram"
)

// scramIterations is the least that Kafka's clients accept.
const scramIterations = 4096

// accounts has a SCRAM server for each mechanism's name.
type accounts map[string]*scram.Server

// newAccounts returns nil if there are no users.
func newAccounts(users map[string]string) (accounts, error) {
	if len(users) == 0 {
		return nil, nil
	}
	secret, all := []byte(rand.Text()), accounts{}
	for mechanism, hash := range map[string]scram.HashGeneratorFcn{"SCRAM-SHA-256": scram.SHA256, "SCRAM-SHA-512": scram.SHA512} {
		factors := func(name string) scram.KeyFactors {
			salt := hmac.New(sha256.New, secret)
			salt.Write([]byte(mechanism + name))
			return scram.KeyFactors{Salt: string(salt.Sum(nil)), Iters: scramIterations}
		}
		derive := func(name, password string) (scram.StoredCredentials, error) {
			client, err := hash.NewClientUnprepped(name, password, "") // as Kafka, which does not normalise passwords
			if err != nil {
				return scram.StoredCredentials{}, err
			}
			return client.GetStoredCredentialsWithError(factors(name))
		}
		nobody, err := derive("", rand.Text())
		known := map[string]scram.StoredCredentials{}
		for name, password := range users {
			if err == nil {
				known[name], err = derive(name, password)
			}
		}
		if err != nil {
			return nil, err
		}
		// An unknown name fails just as a wrong password does, so that names cannot be guessed.
		all[mechanism], err = hash.NewServer(func(name string) (scram.StoredCredentials, error) {
			credentials, ok := known[name]
			if !ok {
				credentials = nobody
			}
			credentials.KeyFactors = factors(name)
			return credentials, nil
		})
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (c *conn) chooseMechanism(r request) (*reply, error) {
	response := kmsg.NewPtrSASLHandshakeResponse()
	response.SupportedMechanisms = slices.Sorted(maps.Keys(c.server.accounts))
	mechanism := string(r.body.text())
	var cause error
	switch server := c.server.accounts[mechanism]; {
	case c.signedIn.Load() || c.conversation != nil:
		response.ErrorCode, cause = kerr.IllegalSaslState.Code, errors.New("it uses SASL where the sidecar does not: check its security.protocol")
	case server == nil:
		response.ErrorCode, cause = kerr.UnsupportedSaslMechanism.Code, fmt.Errorf("it uses %.40q, and not SCRAM", mechanism)
	case r.version == 0:
		response.ErrorCode, cause = kerr.UnsupportedVersion.Code, errors.New("it uses the SASL handshake of Kafka 0.10")
	default:
		c.conversation = server.NewConversation()
	}
	return c.respondToSignIn(r, response, cause)
}

func (c *conn) authenticate(r request) (*reply, error) {
	if c.conversation == nil {
		return nil, &offence{failedSignIn, errors.New("it chose no mechanism")}
	}
	response := kmsg.NewPtrSASLAuthenticateResponse()
	answer, err := c.conversation.Step(string(r.body.bytes()))
	if err != nil {
		response.ErrorCode, response.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("wrong name or password")
		return c.respondToSignIn(r, response, fmt.Errorf("as %.40q: %.100s", c.conversation.Username(), err.Error()))
	}
	if c.conversation.Valid() {
		c.conversation = nil
		c.signedIn.Store(true)
	}
	response.SASLAuthBytes = []byte(answer)
	return c.respond(r, response)
}

// respondToSignIn hangs up after the response if there is a failure.
func (c *conn) respondToSignIn(r request, response kmsg.Response, failure error) (*reply, error) {
	answer, err := c.respond(r, response)
	if err == nil && failure != nil {
		err = &offence{failedSignIn, failure}
	}
	return answer, err
}
