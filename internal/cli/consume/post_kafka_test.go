//go:build kafka

package consume

import (
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

const (
	outageRecords = 20_000
	outageKeys    = 1000
	outageLength  = 15 * time.Second
)

// shakyService fails for outageLength once it has taken a quarter of the records.
type shakyService struct {
	status int // while it is down; 0 closes its port

	mu             sync.Mutex
	server         *http.Server
	address        string
	last           map[string]int // offset by key
	taken, refused int
	disordered     int
	back, resumed  time.Time
}

func (s *shakyService) listen(t *testing.T) {
	listener, err := net.Listen("tcp", s.address)
	if err != nil {
		t.Error(err)
		return
	}
	server := &http.Server{Handler: s}
	s.address, s.server = listener.Addr().String(), server
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
}

func (s *shakyService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Now().Before(s.back) {
		s.refused++
		w.WriteHeader(max(s.status, http.StatusInternalServerError))
		return
	}
	key := r.Header.Get("Evenkeel-Key")
	offset, _ := strconv.Atoi(r.Header.Get("Evenkeel-Offset"))
	if offset < s.last[key] {
		s.disordered++
	}
	if !s.back.IsZero() && s.resumed.IsZero() {
		s.resumed = time.Now()
	}
	s.last[key] = offset
	if s.taken++; s.taken == outageRecords/4 {
		s.back = time.Now().Add(outageLength)
	}
}

func (s *shakyService) down() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.back.IsZero()
}

func TestAnOutageOfTheServiceDeadLettersNothing(t *testing.T) {
	cluster := kafkatest.New(t, kafkatest.Config{Brokers: 1})
	var stories sync.WaitGroup // They mostly wait, so they run at once however few the cores.
	defer stories.Wait()
	for _, status := range []int{0, http.StatusInternalServerError, http.StatusServiceUnavailable} {
		stories.Go(func() {
			t.Run(strconv.Itoa(status), func(t *testing.T) { tellOutage(clitest.On(t, cluster.Addrs()), status) })
		})
	}
}

func tellOutage(c clitest.Cluster, status int) {
	topic := fmt.Sprint("orders-", status)
	c.Create(4, nil, topic, topic+"-dead")
	records := numberedRecords(outageRecords, outageKeys)
	for i, r := range records {
		r.Partition = int32(i % 4)
	}
	c.Put(topic, records...)

	s := &shakyService{status: status, address: "127.0.0.1:0", last: map[string]int{}}
	s.listen(c.T)
	address, done := "http://"+s.address, make(chan clitest.Result, 1)
	go func() {
		done <- c.Do("consume -e -g", topic, "-t", topic, "--dead-letter", topic+"-dead", "--post", address)
	}()
	if clitest.WaitUntil(c.T, s.down); status == 0 {
		_ = s.server.Close()
		time.Sleep(outageLength)
		s.listen(c.T)
	}
	(<-done).WantStatus(0).WantStderr("consumed 20,000 records", "outage")

	s.mu.Lock()
	defer s.mu.Unlock()
	c.Logf("%d calls during the outage; work resumed %v after it", s.refused, s.resumed.Sub(s.back))
	if dead := c.Lines("consume -e -t", topic+"-dead"); len(dead) > 0 || s.taken < outageRecords || s.disordered > 0 {
		c.Errorf("%d dead letters, %d records taken, %d out of order", len(dead), s.taken, s.disordered)
	}
}
