package workload

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"
)

// Customers is the number of distinct keys that [Orders] can give.
const Customers = 100_000

const products = 20_000

// Orders gives an endless stream of a shop's order events, as JSON of about
// 1 KB, the same for the same seed. Ids and tokens are random, customers are
// equally likely, and a few products are popular. It is not safe for concurrent use.
type Orders struct {
	dice     *Generator
	products sampler
	now      time.Time
	count    int64
	line     []byte
}

// NewOrders returns a generator.
func NewOrders(seed uint64) *Orders {
	weights := make([]float64, products)
	for rank := range weights {
		weights[rank] = math.Pow(float64(rank+1), -0.9)
	}
	return &Orders{dice: New(seed), products: newSampler(weights), now: start}
}

// Next returns an event's key, which names its customer, and its JSON. The
// JSON is one line, and is valid until the next call.
func (o *Orders) Next() (key, event []byte) {
	o.now = o.now.Add(time.Duration(o.dice.intN(2000)) * time.Microsecond)
	o.count++
	customer := o.dice.intN(Customers)

	b := o.dice.appendUUID(append(o.line[:0], `{"uid":"`...))
	b = fmt.Appendf(b, `","type":"order.%s","version":3,"time":%q,"trace_id":"%s","order_id":%d,`,
		o.dice.pick(orderStages), o.now.Format(time.RFC3339Nano), o.token(16), 40_000_000+o.count-int64(o.dice.intN(5000)))
	b = appendCustomer(b, customer)
	b = append(b, `,"items":[`...)
	cents := 0
	for range 1 + o.dice.intN(2) + o.dice.intN(2) {
		var price int
		b, price = appendProduct(b, o.products.draw(o.dice.random.Uint64()))
		quantity := 1 + o.dice.intN(3)*o.dice.intN(2)
		b, cents = fmt.Appendf(b, `,"quantity":%d},`, quantity), cents+quantity*price
	}
	b = fmt.Appendf(b[:len(b)-1], `],"total":{"net":%.2f,"tax":%.2f,"currency":"EUR"},"payment":{"method":%q,"reference":"pay_%s"},`,
		float64(cents)/100, float64(cents)*0.0021, o.dice.pick(paymentMethods), o.token(8))
	b = fmt.Appendf(b, `"delivery":{"service":%q,"due":%q,"parcel":"%012d"},"session":"%s",`, o.dice.pick(services),
		o.now.AddDate(0, 0, 1+o.dice.intN(7)).Format(time.DateOnly), o.dice.random.Uint64()%1e12, o.token(12))
	if o.dice.intN(5) == 0 {
		b = fmt.Appendf(b, `"coupon":"%s%d",`, strings.ToUpper(o.dice.pick(words)), 5*(1+o.dice.intN(6)))
	}
	o.line = fmt.Appendf(b, `"client":{"ip":"%s%d","user_agent":%q,"referrer":%q},"gift":%t}`,
		o.dice.pick(networks), 1+o.dice.intN(254), o.dice.pick(agents), o.dice.pick(referrers), o.dice.intN(20) == 0)
	return fmt.Appendf(nil, "user-%d", customer), o.line
}

func (o *Orders) token(bytes int) []byte {
	raw := make([]byte, bytes)
	for i := range raw {
		raw[i] = byte(o.dice.random.Uint64())
	}
	return hex.AppendEncode(nil, raw)
}

// appendCustomer gives a customer the same details in every event.
func appendCustomer(b []byte, id int) []byte {
	r := rand.New(rand.NewPCG(uint64(id), 1))
	first, last := madeUpName(r, 2), madeUpName(r, 3)
	town := rand.New(rand.NewPCG(r.Uint64N(1+r.Uint64N(500)), 2))
	return fmt.Appendf(b, `"customer":{"id":%d,"name":"%s %s","email":"%s@example.%s","tier":%q},`+
		`"ship_to":{"street":"%s %s %d","city":%q,"postcode":"%05d","country":%q}`,
		id, first, last, strings.ToLower(first+"."+last), oneOf(r, "com", "org", "net"), oneOf(r, "basic", "basic", "plus", "business"),
		madeUpName(r, 3), oneOf(r, "Street", "Road", "Lane", "Square"), 1+r.IntN(200),
		madeUpName(town, 3), town.IntN(99_000)+r.IntN(100), oneOf(town, "DE", "FR", "NL", "ES", "IT", "PL"))
}

// appendProduct leaves the object open, and returns the product's price in cents.
func appendProduct(b []byte, id int32) ([]byte, int) {
	r := rand.New(rand.NewPCG(uint64(id), 3))
	cents := 100*(2+r.IntN(150)) - 1
	return fmt.Appendf(b, `{"sku":"SKU-%07d","title":"%s %s %s","category":"%s/%s","price":%.2f`,
		r.IntN(10_000_000), madeUpName(r, 2), oneOf(r, words...), oneOf(r, words...),
		oneOf(r, "home", "outdoor", "clothing", "office", "kitchen"), oneOf(r, words...), float64(cents)/100), cents
}

func madeUpName(r *rand.Rand, syllables int) string {
	var name string
	for range syllables {
		name += oneOf(r, "b", "d", "f", "g", "h", "k", "l", "m", "n", "p", "r", "s", "t", "v", "st", "br") + oneOf(r, "a", "e", "i", "o", "u", "an", "er", "el")
	}
	return strings.ToUpper(name[:1]) + name[1:]
}

func oneOf(r *rand.Rand, choices ...string) string { return choices[r.IntN(len(choices))] }

var (
	orderStages    = []string{"created", "paid", "packed", "shipped", "delivered"}
	services       = []string{"standard", "standard", "express", "pickup"}
	paymentMethods = []string{"card", "card", "wallet", "transfer", "invoice"}
)
