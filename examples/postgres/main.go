// Postgres keeps the latest JSON value of each key of a topic in a table.
//
//	go run . -brokers localhost:9092 -topic users -dead-letter users-dead \
//	    -database postgres://localhost/app
//
// It needs no code for retries, outages or crashes. While the database is down
// the consumer pauses, and a value that the database refuses is found by halving
// its batch. After a crash a key's last records may come again, in their order,
// so each key still ends with its last value.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/evenkeel/evenkeel"
)

const createTable = `CREATE TABLE IF NOT EXISTS latest (key text PRIMARY KEY, value jsonb NOT NULL)`

// One statement is one transaction. A null value is a tombstone.
const storeBatch = `
WITH batch AS (SELECT key, value::jsonb FROM unnest($1::text[], $2::text[]) AS given (key, value)),
     deleted AS (DELETE FROM latest WHERE key IN (SELECT key FROM batch WHERE value IS NULL))
INSERT INTO latest SELECT key, value FROM batch WHERE value IS NOT NULL
ON CONFLICT (key) DO UPDATE SET value = excluded.value`

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	brokers := flag.String("brokers", "localhost:9092", "Kafka's addresses, with commas between")
	topic := flag.String("topic", "users", "the topic to read")
	deadLetters := flag.String("dead-letter", "", "the topic for records that the database refuses")
	instance := flag.String("instance", "", "a name that lets this process take its partitions back at once after a crash")
	database := flag.String("database", "", "PostgreSQL's URL; the PG environment variables fill in the rest")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	db, err := pgxpool.New(ctx, *database)
	if err != nil {
		return err
	}
	defer db.Close()
	if _, err := db.Exec(ctx, createTable); err != nil {
		return fmt.Errorf("creating the table: %w", err)
	}
	return evenkeel.ConsumeBatches(ctx, evenkeel.ConsumerConfig{
		Brokers: strings.Split(*brokers, ","), Topics: []string{*topic}, DeadLetterTopic: *deadLetters,
		Group: "postgres", InstanceID: *instance, HandlerTimeout: 30 * time.Second,
	}, func(ctx context.Context, batch []evenkeel.Message) error { return store(ctx, db, batch) })
}

func store(ctx context.Context, db *pgxpool.Pool, batch []evenkeel.Message) error {
	// A statement may change a row only once, so a key's later value replaces its earlier one here.
	var keys []string
	var values []*string
	rowOf := map[string]int{}
	for _, m := range batch {
		if m.Key == nil {
			return evenkeel.Permanent(errors.New("the record has no key"))
		}
		row, seen := rowOf[string(m.Key)]
		if !seen {
			row, rowOf[string(m.Key)] = len(keys), len(keys)
			keys, values = append(keys, string(m.Key)), append(values, nil)
		}
		if values[row] = nil; m.Value != nil {
			values[row] = new(string(m.Value))
		}
	}
	_, err := db.Exec(ctx, storeBatch, keys, values)
	// Class 22 is bad data, such as text that is not JSON. Trying again would not help.
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && strings.HasPrefix(refusal.Code, "22") {
		return evenkeel.Permanent(err)
	}
	return err
}
