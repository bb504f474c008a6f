package clientprops

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel"
)

func TestConsumerProperties(t *testing.T) {
	for text, want := range map[string]evenkeel.ConsumerConfig{
		"acks=all linger.ms=5 transactional.id=t":                  {},
		"group.id=g group.instance.id=i":                           {Group: "g", InstanceID: "i"},
		"session.timeout.ms=6000 auto.commit.interval.ms=100":      {SessionTimeout: 6 * time.Second, CommitInterval: 100 * time.Millisecond},
		"isolation.level=read_uncommitted auto.offset.reset=error": {ReadUncommitted: true, Reset: evenkeel.ResetNone},
		"auto.offset.reset=earliest":                               {Reset: evenkeel.ResetEarliest},
		"auto.offset.reset=LATEST":                                 {Reset: evenkeel.ResetLatest},
		"group.protocol=CONSUMER client.rack=east":                 {ServerAssignment: true, Rack: "east"},
	} {
		got, warnings, err := parsed(t, strings.Fields(text)...).Consumer()
		got.Brokers = nil
		if err != nil || warnings != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v, %v", text, got, warnings, err)
		}
	}
}

func TestNoPropertyCommitsEarly(t *testing.T) {
	_, warnings, err := parsed(t, "enable.auto.commit=true", "max.poll.records=5").Consumer()
	if err != nil || len(warnings) != 2 || !strings.Contains(warnings[1], "only for finished records") {
		t.Errorf("got %q, %v", warnings, err)
	}
	_, _, err = parsed(t, "auto.offset.reset=by_duration:PT1H").Consumer()
	wantError(t, err, "auto.offset.reset: want one of")
}
