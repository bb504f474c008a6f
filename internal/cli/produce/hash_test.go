package produce

import (
	"fmt"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/cli/term"
	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

func users(n int) string {
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, "user-%d:v\n", i)
	}
	return lines.String()
}

func TestTheDefaultHashDoesNotSplitTheKeysOfAnother(t *testing.T) {
	for _, hash := range []string{"crc32", "fnv1a", "java-string"} {
		c := clitest.NewProduceTarget(t, 12)
		c.Produce(users(300), "-K:", "--hash", hash).WantStatus(term.ExitDone)
		for _, spread := range []string{"none", "hot"} {
			c.Produce(users(300), "-K:", "--spread", spread).WantStatus(term.ExitFailed).WantStderr("line 1 and all after it", "Add --hash "+hash)
		}
		c.Produce(`{"key":"k","value":"v"}`, "--json").WantStatus(term.ExitFailed).WantStderr("Add --hash " + hash)
		clitest.Run(t, `{"method":"GET","url":"http://shop.example/"}`, "http", "ship", "-b", c.Addrs()[0], "-t", "out").
			WantStatus(term.ExitFailed).WantStderr("Add --hash " + hash)
		if stored := len(c.Stored()); stored != 300 {
			t.Errorf("%d records are stored", stored)
		}
		// These need no hash, or name it.
		for _, args := range []string{"", "-K: -p 3", "-K: --strategy random", "-K: --hash murmur2"} {
			c.Produce(users(1), strings.Fields(args)...).WantStatus(term.ExitDone)
		}
	}
}

func TestATopicThatCannotBeReadIsStillWritten(t *testing.T) {
	c := clitest.NewProduceTarget(t, 12)
	c.Produce(users(300), "-K:", "--hash", "crc32").WantStatus(term.ExitDone)
	c.Fake().ControlKey(kmsg.Fetch.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		c.Fake().KeepControl()
		response := request.ResponseKind().(*kmsg.FetchResponse)
		response.ErrorCode = kerr.TopicAuthorizationFailed.Code
		return response, nil, true
	})
	c.Produce(users(1), "-K:").WantStatus(term.ExitDone)
}
