package legacy

import (
	"regexp"
	"testing"

	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

// A server that folds names writes them to its binlog in lower case, however the URL or a statement spells them.
func TestASchemaChangeIsNoticedInAnyLetterCase(t *testing.T) {
	t.Parallel()
	u, err := sqldb.ParseURL("mysql://root@127.0.0.1/Videos")
	testenv.OK(t, err)
	b := &binlog{source: &source{url: u, name: "videos"}, names: regexp.MustCompile(`archive`)}
	for _, tt := range []struct {
		database, statement string
		noticed             bool
	}{
		{"videos", "ALTER TABLE archive ADD x INT", true},
		{"other", "ALTER TABLE `VIDEOS`.archive ADD x INT", true},
		{"other", "ALTER TABLE archive ADD x INT", false},
	} {
		testenv.Equal(t, tt.statement+" in "+tt.database, b.noteStatement(tt.database, tt.statement) != nil, tt.noticed)
	}
}
