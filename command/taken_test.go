package command

import (
	"context"
	"testing"
	"time"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/dbproxytest"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestASubmitSkipsAidsThatImportsTook(t *testing.T) {
	t.Parallel()
	store := dbproxytest.Open(t, testenv.SQLite(t))
	s := New(store)
	draft := archive.Input{Content: &storedpb.Content{Title: "title"}, Parts: []archive.PartInput{{Filename: "file"}}}

	// Blocks of one tick each, so that the first holds exactly these 256 ids.
	tick := idgen.TickAt(time.Now())
	taken := map[idgen.AID]bool{}
	var imports []Order
	for sequence := range 256 {
		aid := idgen.AID(tick)<<14 | idgen.AID(sequence)<<6
		taken[aid], imports = true, append(imports, Order{Call: Call{Origin: eventlog.OriginImport}, AID: aid, Command: archive.Import{MID: 1, Input: draft}})
	}
	for _, result := range s.ExecuteAll(t.Context(), imports) {
		testenv.OK(t, result.Err)
	}
	s.aids = idgen.NewPool(idgen.NewGenerator(func(context.Context) (idgen.Block, error) {
		tick++
		return idgen.Block{From: tick - 1, Until: tick}, nil
	}))

	for range 20 {
		result := s.Submit(t.Context(), Call{Origin: eventlog.OriginAPI}, archive.Submit{MID: 1, Input: draft})
		testenv.OK(t, result.Err)
		if taken[result.AID] || !result.Created {
			t.Fatalf("a submit took the imported aid %d", result.AID)
		}
	}
}
