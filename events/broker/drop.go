package broker

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

// Drop deletes the namespace's streams, with their groups. Nothing may be publishing to them.
func (b *Broker) Drop(ctx context.Context) error {
	l := b.link.Load()
	if l == nil {
		return ErrDown
	}
	for _, stream := range b.streams() {
		if err := l.DeleteStream(ctx, stream.Name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return ErrDown.Because(err)
		}
	}
	return nil
}
