//go:build unix

package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

func TestTheRecipesForABadDeploy(t *testing.T) {
	for command, want := range map[string]string{"redrive": "refused\n", "group move": "refused\nmisread\n"} {
		t.Run(command, func(t *testing.T) {
			t.Parallel()
			c := clitest.Embedded(t)
			c.Create(1, nil, "orders", "orders-dead")
			c.Put("orders", &kgo.Record{Value: []byte("long ago"), Timestamp: time.Now().Add(-3 * time.Hour)})
			c.Put("orders", kgo.StringRecord("refused"), kgo.StringRecord("misread"))
			c.Do("consume -t orders -g billing -e --dead-letter orders-dead --exec", `[ "$(cat)" != refused ] || exit 65`).WantStatus(0)

			for line := range strings.Lines(strings.Join(codeBlocks(t, "recipes.md", "sh"), "")) {
				if args, ok := strings.CutPrefix(line, "evenkeel "+command+" -b kafka:9092"); ok {
					c.Do(command + args).WantStatus(0)
				}
			}
			if got := c.Do("consume -t orders -g billing -e").WantStatus(0).Stdout; got != want {
				t.Errorf("the mended group got %q, want %q", got, want)
			}
		})
	}
}
