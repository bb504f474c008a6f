package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/cluster"
	"github.com/evenkeel/evenkeel/internal/sleep"
)

const (
	mostConnections = 2048

	// A server that is told to stop waits answerGrace for the results that it
	// owes, and then gives the producer closeGrace to deliver or spool the rest.
	// One with a spool closes its producer first, which settles all that it owes.
	// With hangUpGrace they fit in the 30 s that Kubernetes allows by default.
	answerGrace = 15 * time.Second
	closeGrace  = 3 * time.Second

	// retryGrace outlasts the second that clients wait at most before a retry.
	retryGrace = 3 * time.Second
)

// Server is a sidecar. Open it, then call Serve or Close once.
type Server struct {
	config   Config
	log      *slog.Logger
	producer *evenkeel.Producer
	topics   *catalog
	accounts accounts // nil if clients need not use SCRAM
	metrics  *metrics
	host     string
	port     int32

	streams streamTable
	orphans orphanage
	memory  memory

	health   atomic.Pointer[health]
	overdue  sync.Map // by topicPartition, a *delivery that even the spool has not taken in time
	warned   sync.Map // by message, the time.Time when it was last logged
	stopping atomic.Bool
	settling atomic.Bool  // it has a spool and is about to stop, so every delivery will soon be settled
	awaited  atomic.Int64 // deliveries whose clients were asked to send them again, and have had no result
	closing  sync.Once

	mu    sync.Mutex
	conns map[*conn]struct{}
}

// Open opens the producer. The context bounds only that.
func Open(ctx context.Context, config Config) (*Server, error) {
	var err error
	if config.Producer, err = config.producerConfig(); err != nil {
		return nil, err
	}
	s := &Server{config: config, log: config.Producer.Logger, memory: newMemory(), conns: map[*conn]struct{}{}}
	s.streams.limit = mostStreams
	s.metrics = newMetrics(s)
	if s.accounts, err = newAccounts(config.Users); err != nil {
		return nil, err
	}
	if s.producer, err = evenkeel.NewProducer(ctx, config.Producer); err != nil {
		return nil, err
	}
	s.topics = newCatalog(cluster.NewControl(cluster.Connection(config.Producer.Connection), config.Producer.Brokers), config.Topics)
	return s, nil
}

// Producer is for reading stats and checking topics.
func (s *Server) Producer() *evenkeel.Producer { return s.producer }

// Close gives the producer a little time to deliver or spool what it holds.
func (s *Server) Close() {
	s.topics.close()
	s.closing.Do(s.closeProducer)
}

func (s *Server) closeProducer() {
	ctx, cancel := context.WithTimeout(context.Background(), closeGrace)
	defer cancel()
	if err := s.producer.Close(ctx); err != nil {
		s.log.Warn("some records were not delivered, and no client was told that they were", "cause", err)
	}
}

// Serve answers clients until ctx ends. Then it answers the requests that it
// has taken, and closes the listener and the server.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer s.Close()
	defer func() { _ = listener.Close() }()
	if err := s.advertise(cmp.Or(s.config.Advertise, listener.Addr().String())); err != nil {
		return err
	}
	// Work that has been taken outlasts ctx.
	working, endWork := context.WithCancel(context.WithoutCancel(ctx))
	defer endWork()
	stopWatching := s.startWatching(working)
	defer stopWatching()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()

	var serving sync.WaitGroup
	err := s.accept(ctx, working, listener, &serving)

	spools := s.config.Producer.SpoolDir != ""
	if s.settling.Store(spools); spools && s.awaited.Load() > 0 {
		s.closing.Do(s.closeProducer)
		s.awaitRetries()
	}
	s.stopping.Store(true)
	s.eachConn((*conn).stopReading)
	defer time.AfterFunc(answerGrace, endWork).Stop()
	defer time.AfterFunc(answerGrace+2*hangUpGrace, func() { s.eachConn((*conn).cut) }).Stop()
	if spools {
		s.closing.Do(s.closeProducer)
	}
	serving.Wait()
	return err
}

// awaitRetries goes on reading for the batches that we hold and have asked for
// again. The next process would not know them, and would store them twice.
func (s *Server) awaitRetries() {
	for start := time.Now(); s.awaited.Load() > 0 && time.Since(start) < retryGrace; {
		time.Sleep(watchInterval)
	}
}

func (s *Server) advertise(address string) error {
	host, port, err := net.SplitHostPort(address)
	number, portErr := strconv.ParseUint(port, 10, 16)
	if err != nil || portErr != nil {
		return fmt.Errorf("cannot advertise %q: want host:port", address)
	}
	s.host, s.port = host, int32(number)
	return nil
}

func (s *Server) accept(ctx, working context.Context, listener net.Listener, serving *sync.WaitGroup) error {
	for {
		socket, err := listener.Accept()
		switch {
		case err == nil:
			if c := s.admit(working, socket); c != nil {
				serving.Go(c.serve)
			}
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, net.ErrClosed):
			return err
		default: // such as too many open files, which passes
			s.warn("cannot accept a connection", "cause", err)
			sleep.Within(ctx, watchInterval)
		}
	}
}

// admit makes room, if it must, by cutting off the client that has taken longest to sign in.
func (s *Server) admit(working context.Context, socket net.Conn) *conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.conns) >= mostConnections {
		var slowest *conn
		for c := range s.conns {
			if !c.signedIn.Load() && (slowest == nil || c.opened.Before(slowest.opened)) {
				slowest = c
			}
		}
		s.metrics.turnedAway(tooManyConnections)
		s.warn("closing a connection, because there are too many", "limit", mostConnections)
		if slowest == nil {
			_ = socket.Close()
			return nil
		}
		slowest.cut()
		delete(s.conns, slowest)
	}
	c := newConn(working, s, socket)
	s.conns[c] = struct{}{}
	return c
}

func (s *Server) forget(c *conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.conns, c)
}

func (s *Server) eachConn(visit func(*conn)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for c := range s.conns {
		visit(c)
	}
}

// warn logs each message at most once a minute, since clients repeat their mistakes quickly.
func (s *Server) warn(message string, args ...any) {
	now := time.Now()
	if last, ok := s.warned.Load(message); !ok || now.Sub(last.(time.Time)) >= time.Minute {
		s.warned.Store(message, now)
		s.log.Warn(message, args...)
	}
}
