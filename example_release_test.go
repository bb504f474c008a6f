package evenkeel_test

import (
	"context"
	"fmt"

	"github.com/evenkeel/evenkeel"
	"github.com/evenkeel/evenkeel/keeltest"
	"github.com/evenkeel/evenkeel/route"
)

// A key stays on one partition until a consumer has learned its rule, and is
// spread from then on.
func Example_learnThenRelease() {
	ctx := context.Background()
	cluster := orPanic(keeltest.Start(keeltest.Config{Topics: map[string]int32{"http": 12}}))
	defer cluster.Close()
	brokers := cluster.Addrs()

	releases := orPanic(evenkeel.OpenReleases(ctx, evenkeel.ReleasesConfig{Brokers: brokers, Topic: "http"}))
	defer releases.Close()
	producer := orPanic(evenkeel.NewProducer(ctx, evenkeel.ProducerConfig{
		Brokers: brokers, Routing: route.Config{Spread: route.SpreadReleased, Released: releases.Released},
	}))
	defer producer.Close(ctx)
	send := func() {
		used := map[int32]bool{}
		for range 100 {
			used[orPanic(producer.SendSync(ctx, evenkeel.Record{Topic: "http", Key: []byte("/search")})).Partition] = true
		}
		fmt.Println("partitions used:", len(used))
	}

	send()
	samples := 0 // of the one key, whose records are handled one at a time
	config := evenkeel.ConsumerConfig{Brokers: brokers, Topics: []string{"http"}, StopAtEnd: true}
	err := evenkeel.Consume(ctx, config, func(ctx context.Context, m evenkeel.Message) error {
		if samples++; samples < 100 {
			return nil
		}
		_, err := releases.TryRelease(ctx, m.Key, []byte("the rule")) // any consumer can now Fetch it
		return err
	})
	if err != nil {
		panic(err)
	}
	send() // to the emptiest partitions: all but the key's old home
	// Output:
	// partitions used: 1
	// partitions used: 11
}

func orPanic[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
