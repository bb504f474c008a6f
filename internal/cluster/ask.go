package cluster

import (
	"context"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Ask returns the first response of any broker. It calls request for each one that it tries.
func (c *Control) Ask(ctx context.Context, request func() kmsg.Request) (kmsg.Response, error) {
	return c.ask(ctx, question{request: request})
}

// AskBroker sends a request to one address, once.
func (c *Control) AskBroker(ctx context.Context, address string, request kmsg.Request) (kmsg.Response, error) {
	answers := make(chan answer, 1)
	c.attempts.Go(func() {
		answers <- c.attempt(address, question{request: func() kmsg.Request { return request }})
	})
	select {
	case a := <-answers:
		return a.response, a.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}

func versionsRequest() kmsg.Request {
	request := kmsg.NewPtrApiVersionsRequest()
	request.ClientSoftwareName, request.ClientSoftwareVersion = "evenkeel", "1" // Kafka refuses empty ones
	return request
}

// serves reports whether the answer to a versionsRequest lists a kind of request.
func serves(versions kmsg.Response, key kmsg.Key) bool {
	return slices.ContainsFunc(versions.(*kmsg.ApiVersionsResponse).ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool {
		return k.ApiKey == key.Int16()
	})
}
