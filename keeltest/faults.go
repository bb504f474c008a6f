package keeltest

import (
	"fmt"
	"time"

	"github.com/evenkeel/evenkeel/internal/faultnet"
)

// BlackHole makes a broker accept connections and answer nothing. Bytes are
// held in both directions and flow again on Heal, as with TCP, so a request
// can arrive long after its client gave up.
//
// Faults add up until Heal. All of them panic on an unknown broker id.
func (c *Cluster) BlackHole(id int32) { c.broker(id).BlackHole() }

// Kill drops a broker's connections and refuses new ones. Its records survive.
func (c *Cluster) Kill(id int32) {
	c.broker(id).Refuse()
	c.producers.expire()
}

// Delay makes each of a broker's replies arrive d late. The delays of
// pipelined requests overlap, as on a long link.
func (c *Cluster) Delay(id int32, d time.Duration) { c.broker(id).Delay(d) }

// LoseReplies makes a broker store what is produced without the reply ever
// arriving. A connection that lost a reply stays silent; others, such as those
// that only ask for metadata, work on. Under TLS every reply is lost.
func (c *Cluster) LoseReplies(id int32) { c.broker(id).LoseReplies() }

// Heal ends a broker's faults and closes the connections that lost replies.
func (c *Cluster) Heal(id int32) { c.broker(id).Heal() }

func (c *Cluster) broker(id int32) *faultnet.Listener {
	if id < 0 || int(id) >= len(c.brokers) {
		panic(fmt.Sprintf("keeltest: no broker %d: ids are 0 to %d", id, len(c.brokers)-1))
	}
	return c.brokers[id]
}
