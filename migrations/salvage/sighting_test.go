package salvage

import (
	"testing"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestAReadModelLacksOnlyWhatItHadFollowed(t *testing.T) {
	const era eventlog.Era = 1000
	open := archive.StateOf(&storedpb.Facts{Version: 1, LiveRevision: 1, LiveText: 1})
	for name, c := range map[string]struct {
		opening eventlog.Entry
		lost    bool
	}{
		"before its checkpoint":         {eventlog.Entry{Position: 5, Time: 50, Version: 1}, true},
		"past its position":             {eventlog.Entry{Position: 11, Time: 50, Version: 1}, false},
		"in a log that has grown again": {eventlog.Entry{Position: 5, Time: 101, Version: 1}, false},
		"in a restored copy":            {eventlog.Entry{Position: 5, Time: 50, Version: eventlog.Version(0).Next(era)}, false},
	} {
		known := history{{Entry: c.opening, after: open}}
		for _, s := range []Sighting{{Closed: true}, {Absent: true}} {
			s.Time, s.Through = 100, eventlog.Mark{Position: 10}
			testenv.Equal(t, s.describe()+", and opened "+name, known.lacks(s), c.lost)
		}
	}
}
