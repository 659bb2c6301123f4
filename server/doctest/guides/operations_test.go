package guides_test

import (
	"testing"

	"github.com/gaojian/gaojian/server/doctest"
)

func TestOperations(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/operations.md")
	onRealEngines(t, g, "mysql://gaojian:secret@db:3306/gaojian")
	g.Through("/readyz").Want(`"ready": ?true`)
	g.Sh("gaojian archive submit --mid 7 --title kept --part a.mp4; gaojian verify; gaojian archive list 7").Want("kept")

	g.Sh("gaojian switch search off; gaojian archive list 7 --query kept || true").Want("switched off")
	g.Sh("gaojian switch search on")

	g.Replace("5m", "1s")
	g.Through("load --rate").Want(`submit +[1-9]`)
	g.Through("--clear").Want("cleared")
}
