package flags

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/keeltest"
	"github.com/evenkeel/evenkeel/route"
)

func TestSpreadingPageNamesKeysOnlyOverLoopback(t *testing.T) {
	cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"t": 12}})
	p, err := evenkeel.NewProducer(t.Context(), evenkeel.ProducerConfig{Brokers: cluster.Addrs(), Routing: route.Config{Spread: route.SpreadHot}})
	for i := 0; i < 2000 && err == nil; i++ {
		err = p.Send(t.Context(), evenkeel.Record{Topic: "t", Key: []byte("hot\xff")})
	}
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = p.Close(t.Context()) }()
	get := func(from string) *httptest.ResponseRecorder {
		request, page := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/spreading", nil), httptest.NewRecorder()
		request.RemoteAddr = from
		spreadingPage(p)(page, request)
		return page
	}
	var reports map[string]route.Report
	if err := json.Unmarshal(get("[::1]:1").Body.Bytes(), &reports); err != nil || len(reports["t"].Keys) != 1 || reports["t"].Keys[0].Key != `hot\xff` {
		t.Errorf("%+v, %v", reports, err)
	}
	if page := get("192.0.2.1:1"); page.Code != http.StatusForbidden {
		t.Errorf("another machine got %d: %s", page.Code, page.Body)
	}
}
