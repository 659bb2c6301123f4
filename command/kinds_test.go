package command_test

import (
	"math"
	"testing"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestEveryKindHasANumberOfItsOwnThatTheLogCanHold(t *testing.T) {
	taken := map[eventlog.KindNumber]bool{}
	for _, kind := range command.Kinds() {
		testenv.Equal(t, kind.Name+" has a free number", !taken[kind.Number] && int(kind.Number) <= math.MaxInt8/eventlog.TypesPerKind, true)
		taken[kind.Number] = true
		absent, err := kind.Decode(1, eventlog.Snapshot{})
		testenv.OK(t, err)
		testenv.Equal(t, "a new "+kind.Name+" is erased or queued", absent.Erased() || len(absent.Queues()) > 0, false)
	}
}
