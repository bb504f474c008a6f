package produce

import (
	"context"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

// followUntil runs produce --follow, and signals it once the topic has some number of records.
func followUntil(c clitest.ProduceTarget, records int, args ...string) clitest.Result {
	ctx, signal := context.WithCancel(c.T.Context())
	ended := make(chan clitest.Result, 1)
	go func() { ended <- clitest.RunContext(ctx, c.T, "", c.Args(append(args, "--follow")...)...) }()
	clitest.WaitUntil(c.T, func() bool { return len(ended) > 0 || len(c.Stored()) >= records })
	signal()
	return <-ended
}

func appendTo(t *testing.T, name, text string) {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
	if err == nil {
		defer file.Close()
		_, err = file.WriteString(text)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func wantValues(c clitest.ProduceTarget, want ...string) {
	c.T.Helper()
	var got []string
	for _, r := range c.Stored() {
		got = append(got, string(r.Value))
	}
	if !slices.Equal(got, want) {
		c.T.Fatalf("the topic holds %.20q, want %q", got, want)
	}
}

func TestFollowGoesOnWhereItStoppedForThatClusterAndTopic(t *testing.T) {
	t.Parallel()
	c, name := clitest.NewProduceTarget(t, 1), clitest.TempFile(t, "events.txt", "k:1\nk:\nk:hal")
	followUntil(c, 2, "-K:", name).WantStatus(0).WantStderr("Stored 2 records")
	appendTo(t, name, "f\nk:"+strings.Repeat("x", 2<<20)+"\nk:4\n")
	followUntil(c, 4, "-K:", "--on-stall", "wait", name).WantStatus(1).WantStderr("is left out", "1 record refused", "events.txt line 4")
	appendTo(t, name, "k:5\n")
	followUntil(c, 5, "-K:", "--rate", "1000", name).WantStatus(0)
	wantValues(c, "1", "", "half", "4", "5")

	other := clitest.NewProduceTarget(t, 1)
	followUntil(other, 5, "-K:", name).WantStderr("Stored 5 records")

	c.Produce("", "--follow").WantStatus(2)
	c.Produce("", "--follow", "--json", name).WantStatus(2)
	c.Produce("", "--follow", "-X", "acks=0", name).WantStatus(2).WantStderr("needs acknowledgements")
}

func TestThePlaceStaysBeforeARecordThatFailed(t *testing.T) {
	t.Parallel()
	c, name := clitest.NewProduceTarget(t, 1), clitest.TempFile(t, "events.txt", "1\n")
	followUntil(c, 1, name).WantStatus(0)
	appendTo(t, name, "2\n")
	c.Fake().Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Topic: "out", Err: kerr.InvalidRecord, Count: 1})
	followUntil(c, 2, name).WantStatus(1).WantStderr("the place stays before a record that failed")
	followUntil(c, 2, name).WantStatus(0)
	wantValues(c, "1", "2")
}
