package soak

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/internal/push"
	"github.com/evenkeel/evenkeel/internal/testing/soak/history"
)

// singlyUpTo is the rate of a run up to which the machine can spare a request for each record.
const singlyUpTo = 10_000

// push is `consume --post`, but with a connection whose commits can be seen.
func (w *worker) push(ctx context.Context, config evenkeel.ConsumerConfig) error {
	service := httptest.NewServer(http.HandlerFunc(w.serve))
	defer service.Close()
	pusher, err := push.New(push.Config{URL: service.URL, JSON: true, Consumer: config})
	if err != nil {
		return err
	}
	defer pusher.Close()
	if err := pusher.FollowReleases(ctx, config.Topics); err != nil && ctx.Err() == nil {
		return err
	}
	if w.Rate <= singlyUpTo && w.Life%2 == 1 {
		return evenkeel.Consume(ctx, config, pusher.Handle)
	}
	return evenkeel.ConsumeBatches(ctx, config, pusher.HandleBatch)
}

// posted spells the JSON form out again on purpose: it is a promise to users.
type posted struct {
	Partition            int32
	Offset               int64
	Key, Value, Released string
	Headers              []postedHeader
}

type postedHeader struct{ Key, Value string }

func (w *worker) serve(reply http.ResponseWriter, request *http.Request) {
	body, err := io.ReadAll(request.Body)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	jobs, err := jobsIn(body)
	if err != nil {
		fmt.Fprintln(os.Stderr, "the service got a wrong request:", err)
		os.Exit(1)
	}
	switch err := w.work(request.Context(), jobs); {
	case errors.Is(err, errBad):
		http.Error(reply, err.Error(), http.StatusUnprocessableEntity)
	case errors.Is(err, errUnavailable):
		http.Error(reply, err.Error(), http.StatusServiceUnavailable)
	case errors.Is(err, errOnce):
		panic(http.ErrAbortHandler) // hangs up
	case err != nil:
		http.Error(reply, err.Error(), http.StatusInternalServerError)
	}
}

func jobsIn(body []byte) (jobs []job, err error) {
	if len(body) > 0 && body[0] == '{' {
		body = slices.Concat([]byte("["), body, []byte("]"))
	}
	var records []posted
	if err := json.Unmarshal(body, &records); err != nil {
		return nil, err
	}
	for _, r := range records {
		if slices.Contains(r.Headers, postedHeader{"evenkeel-moved", "released"}) && r.Released != r.Key {
			return nil, fmt.Errorf("the spread key %q has the payload %q", r.Key, r.Released)
		}
		jobs = append(jobs, job{history.IDOf([]byte(r.Value)), r.Partition, r.Offset})
	}
	return jobs, nil
}
