// Package registry writes and reads Avro values in Confluent's wire format, with
// their schemas in a Schema Registry. Copy it into your program.
package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/twmb/avro"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/evenkeel/evenkeel"
)

// Codec is safe for concurrent use, as a handler must be.
type Codec struct {
	client  *sr.Client
	schema  *avro.Schema
	id      int
	header  sr.ConfluentHeader
	readers sync.Map // from a writer's schema id to its *avro.Schema, resolved against ours
}

// New registers the schema for a topic's values, or finds it if it is there already.
func New(ctx context.Context, client *sr.Client, topic, text string) (*Codec, error) {
	schema, err := avro.Parse(text)
	if err != nil {
		return nil, err
	}
	registered, err := client.CreateSchema(ctx, topic+"-value", sr.Schema{Schema: text})
	if err != nil {
		return nil, err
	}
	return &Codec{client: client, schema: schema, id: registered.ID}, nil
}

// Encode returns the bytes for a record's Value.
func (c *Codec) Encode(value any) ([]byte, error) {
	prefix, err := c.header.AppendEncode(nil, c.id, nil)
	if err != nil {
		return nil, err
	}
	return c.schema.AppendEncode(prefix, value)
}

// Decode reads a value of any compatible version. Its error tells the consumer
// whether the record or the registry is at fault, so a handler can return it as it is.
func (c *Codec) Decode(ctx context.Context, data []byte, into any) error {
	id, body, err := c.header.DecodeID(data)
	if err != nil {
		return evenkeel.Permanent(err)
	}
	reader, err := c.readerOf(ctx, id)
	if err != nil {
		return err
	}
	if _, err := reader.Decode(body, into); err != nil {
		return evenkeel.Permanent(err)
	}
	return nil
}

func (c *Codec) readerOf(ctx context.Context, id int) (*avro.Schema, error) {
	if known, ok := c.readers.Load(id); ok {
		return known.(*avro.Schema), nil
	}
	found, err := c.client.SchemaByID(ctx, id)
	if refusal, ok := errors.AsType[*sr.ResponseError](err); ok && refusal.StatusCode == http.StatusNotFound {
		return nil, err // It is a bad record, or the wrong registry if all records fail.
	} else if err != nil {
		return nil, evenkeel.Unavailable(err)
	}
	reader, err := avro.Parse(found.Schema)
	if err == nil {
		reader, err = avro.Resolve(reader, c.schema)
	}
	if err != nil {
		return nil, fmt.Errorf("schema %d: %w", id, err)
	}
	c.readers.Store(id, reader)
	return reader, nil
}
