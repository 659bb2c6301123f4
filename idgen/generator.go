package idgen

import (
	"context"
	"fmt"
	"time"

	"github.com/sony/sonyflake"
)

// An id is 37 bits of ticks, 8 of sequence and 6 of node.
const (
	nodeBits = 6
	tickBits = 37

	// Nodes is how many node numbers there are.
	Nodes = 1 << nodeBits
	// TickLength is sonyflake's unit of time. A generator makes 256 ids in each.
	TickLength = 10 * time.Millisecond

	minID = 1 << 32
)

// Tick counts TickLengths since the start of 2025. Ids run out in 2068.
type Tick int64

var epoch = time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC)

// TickAt returns the tick in which t falls.
func TickAt(t time.Time) Tick { return Tick(t.Sub(epoch) / TickLength) }

// Time returns when the tick begins.
func (t Tick) Time() time.Time { return epoch.Add(time.Duration(t) * TickLength) }

// Block is a node number leased for the ticks from From up to, but not including, Until.
type Block struct {
	Node        uint16
	From, Until Tick
}

// Lease returns a block that overlaps none that it ever returned, in any process.
type Lease func(context.Context) (Block, error)

// Generator makes up to 25,600 ids a second, and is safe for concurrent use.
//
// The local clock only paces it. Sonyflake is started at the block's first tick
// whatever that clock says, and an id outside the block is never returned.
type Generator struct {
	lease Lease
	now   func() time.Time
	turn  chan struct{} // a lock that can be waited for with a context

	block Block
	flake *sonyflake.Sonyflake
	last  Tick      // of the last id
	seen  time.Time // the wall clock at the last id
}

// NewGenerator returns a generator that leases its first block when first used.
func NewGenerator(lease Lease) *Generator {
	return &Generator{lease: lease, now: time.Now, turn: make(chan struct{}, 1)}
}

// Next returns an id that no generator on the same Lease has returned.
func (g *Generator) Next(ctx context.Context) (int64, error) {
	select {
	case g.turn <- struct{}{}:
		defer func() { <-g.turn }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}

	now := g.now().Round(0)
	if g.flake != nil && now.Before(g.seen) {
		// Sonyflake would sleep until the clock had caught up again.
		if err := g.startAt(g.last + 1); err != nil {
			return 0, err
		}
	}
	g.seen = now

	for ctx.Err() == nil {
		if g.flake == nil {
			if err := g.renew(ctx); err != nil {
				return 0, err
			}
		}
		raw, err := g.flake.NextID()
		tick := Tick(sonyflake.ElapsedTime(raw) / TickLength)
		if err != nil || tick < max(g.block.From, g.last) || tick >= g.block.Until {
			g.flake = nil
			continue
		}
		g.last = tick
		return pack(tick, sonyflake.SequenceNumber(raw), g.block.Node), nil
	}
	return 0, ctx.Err()
}

func pack(tick Tick, sequence uint64, node uint16) int64 {
	return (int64(tick)<<sonyflake.BitLenSequence|int64(sequence))<<nodeBits | int64(node)
}

func (g *Generator) renew(ctx context.Context) error {
	block, err := g.lease(ctx)
	if err != nil {
		return err
	}
	if block.Node >= Nodes || pack(block.From, 0, 0) <= minID || block.Until > 1<<tickBits {
		return fmt.Errorf("the id block %+v is outside the range of ids; is the database's clock right?", block)
	}
	g.block, g.last = block, 0
	return g.startAt(block.From)
}

// startAt makes a sonyflake whose present tick is the given one.
func (g *Generator) startAt(tick Tick) error {
	flake, err := sonyflake.New(sonyflake.Settings{
		StartTime: time.Now().Add(-time.Duration(tick) * TickLength),
		MachineID: func() (uint16, error) { return g.block.Node, nil },
	})
	if err != nil {
		return fmt.Errorf("start sonyflake: %w", err)
	}
	g.flake = flake
	return nil
}
