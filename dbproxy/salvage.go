package dbproxy

import (
	"context"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
)

// Witness names something outside a shard that may remember changes which the shard has lost.
type Witness = control.Witness

// The witnesses that several packages name. Others, such as a read model, go by their own names.
const (
	NoWitness     Witness = ""
	BrokerWitness Witness = "broker"
)

// Salvage runs after a shard has lost history. It hides again whatever a witness knows to have been hidden by a lost change.
// It asks every witness, and fails if the needed one does not answer.
type Salvage func(ctx context.Context, shard *Shard, era eventlog.Era, needed Witness) error

// SetSalvage gives every shard its Salvage. Call it before anything follows the shards.
func (s *Store) SetSalvage(salvage Salvage) {
	for _, shard := range s.shards {
		shard.salvage = salvage
	}
}

// AwaitSalvage returns once it is safe to publish what the shard holds in an era. It is quick if that was so before.
// A follower that is about to overwrite a witness names it, so that the witness is heard first.
func (s *Shard) AwaitSalvage(ctx context.Context, era eventlog.Era, needed Witness) error {
	if s.salvage == nil {
		return nil
	}
	return s.salvage(ctx, s, era, needed)
}
