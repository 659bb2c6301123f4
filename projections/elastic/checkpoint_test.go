package elastic

import (
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
)

// Instances of different ages share an index, so a checkpoint keeps the fields that the first release gave it.
func TestACheckpointKeepsItsStoredForm(t *testing.T) {
	at := projections.Checkpoint{Mark: eventlog.Mark{Shard: 1, Era: 2, Position: 3, Check: 4, Sequence: 5}, Build: 6, Store: "s", Fresh: 7, Turn: 8, Filled: 9, Copied: 10}
	text, err := json.Marshal(documentOfCheckpoint(at))
	testenv.OK(t, err)
	testenv.Equal(t, "the document", string(text),
		`{"checkpoint":{"Shard":1,"Era":2,"Position":3,"Check":4,"Sequence":0,"Build":6,"Store":"s","Fresh":7,"Turn":8,"Filled":9,"Copied":10,"Mending":false,"Totals":5}}`)
}
