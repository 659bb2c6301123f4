package relay

import (
	"context"
	"encoding/json"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/counts"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/events/broker"
	"github.com/gaojian/gaojian/internal/fault"
)

const sender eventlog.Actor = "service:topic"

// Interactions counts the batches on the interactions topic until ctx ends. A
// message may come twice, and its batch id makes it count once.
func Interactions(ctx context.Context, from *broker.Broker, to *counts.Service) error {
	return from.Intake(ctx, func(ctx context.Context, body []byte) error {
		var event struct {
			SpecVersion string          `json:"specversion"`
			Data        json.RawMessage `json:"data"`
			Bytes       []byte          `json:"data_base64"` // where the SDKs put a body that they are given as bytes
		}
		if json.Unmarshal(body, &event) == nil && event.SpecVersion != "" {
			body = slices.Concat(event.Bytes, event.Data)
		}
		batch := new(apiv1.RecordInteractionsRequest)
		if err := protojson.Unmarshal(body, batch); err != nil {
			return fault.New(fault.Invalid, "MALFORMED_BATCH", "the message is not a batch of interactions in JSON").Because(err)
		}
		return to.Record(ctx, sender, batch)
	})
}
