package history

import "testing"

func TestAWatchOfALargeTopicAsksOnlyForWhatKeysCanReach(t *testing.T) {
	const partitions, healthy = 1000, 200
	w := Scenario{Producers: []Producer{{KeepsMoving: true}}}.NewWatch(Event{Kind: Watching, Value: partitions})
	for p := int16(healthy); p < partitions; p++ {
		w.Follow(Event{Kind: Excused, Partition: p})
	}
	w.Follow(Event{Kind: Accepted, Value: 1})
	for p := range int16(healthy / 2) {
		if p == healthy/10 && len(w.Missing()) == 0 {
			t.Error("a tenth of the healthy partitions is enough")
		}
		w.Follow(Event{Kind: Acknowledged, Partition: p, Value: 1})
	}
	if missing := w.Missing(); len(missing) > 0 {
		t.Error(missing)
	}
}
