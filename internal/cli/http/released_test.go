package http

import (
	"testing"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
)

// The first release wrote these bytes, with http ship and http extract --samples 2.
const (
	releasedRecords = `shop.example/cart {"v":1,"time":"2025-03-05T10:00:00Z","client":"192.0.2.1","status":200,"fields":{"method":"GET","query.page":"1","query.token":"***","header.user-agent":"curl"}}
shop.example/cart {"v":1,"time":"2025-03-05T10:00:01Z","client":"192.0.2.1","status":201,"fields":{"method":"POST","query.page":"2","body.items[0].sku":17,"body.items[0].note":"é"}}
`
	releasedRule = `{"v":1,"samples":2,"fields":[{"name":"body.items[].note","type":"string","always":false},{"name":"body.items[].sku","type":"integer","always":false},` +
		`{"name":"header.user-agent","type":"string","always":false},{"name":"method","type":"string","always":true},` +
		`{"name":"query.page","type":"integer","always":true},{"name":"query.token","type":"string","always":false}]}`
	releasedOutput = `{"key":"shop.example/cart","partition":0,"offset":0,"time":"2025-03-05T10:00:00Z","client":"192.0.2.1","status":200,"fields":{"method":"GET","query.page":1,"query.token":"***","header.user-agent":"curl"},"rule":"fits"}
{"key":"shop.example/cart","partition":0,"offset":1,"time":"2025-03-05T10:00:01Z","client":"192.0.2.1","status":201,"fields":{"method":"POST","query.page":2,"body.items[0].sku":17,"body.items[0].note":"é"},"rule":"fits"}
`
)

func TestRecordsAndRulesOfVersion1GiveWhatTheyGave(t *testing.T) {
	t.Parallel()
	c := clitest.Embedded(t)
	c.Create(1, nil, "http")
	c.Pipe(releasedRecords, "produce -t http -K", " ").WantStatus(0)
	c.Do("keys release -t http shop.example/cart --payload", releasedRule).WantStatus(0)
	if got := c.Do("http extract -t http -e -g g --samples 1").WantStatus(0).WantStderr("with 0 rules").Stdout; got != releasedOutput {
		t.Errorf("got %s", got)
	}
	c.Do("http rules -t http").WantStdout("shop.example/cart (any method, released, 2 samples)")
}
