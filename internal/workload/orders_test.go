package workload

import (
	"bytes"
	"compress/flate"
	"encoding/json"
	"fmt"
	"testing"
)

func TestOrdersAreJSONOfAboutAKilobyteThatPacksAsRealEventsDo(t *testing.T) {
	const events = 500
	var all, packed bytes.Buffer
	orders, again := NewOrders(1), NewOrders(1)
	for range events {
		key, event := orders.Next()
		var order struct{ Customer struct{ ID int } }
		if err := json.Unmarshal(event, &order); err != nil || string(key) != fmt.Sprint("user-", order.Customer.ID) {
			t.Fatalf("key %s has the event %s, with error %v", key, event, err)
		}
		if _, same := again.Next(); !bytes.Equal(event, same) {
			t.Fatalf("one seed gave %s and %s", event, same)
		}
		all.Write(event)
	}
	w, _ := flate.NewWriter(&packed, flate.DefaultCompression)
	_, _ = w.Write(all.Bytes())
	w.Close()
	if mean, ratio := all.Len()/events, float64(all.Len())/float64(packed.Len()); mean < 900 || mean > 1100 || ratio < 3 || ratio > 6 {
		t.Errorf("events have %d bytes on average, and deflate packs them %.1f times", mean, ratio)
	}
}
