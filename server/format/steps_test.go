package format_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
)

// A store that has had a step never runs it again, so an edit would reach only new stores. Add a step instead.
func TestReleasedSchemaStepsAreNeverEdited(t *testing.T) {
	t.Parallel()
	for file, released := range map[string]string{
		"dbproxy/ddl/control/mysql/0001_create.sql":     "0998f33c1e2e16780e97300f9b6b1efcb61dcf62c8dc854c613fc4031dee12c9",
		"dbproxy/ddl/control/sqlite/0001_create.sql":    "8707fda1c6c237ba4756f686236ef8a40afc0be15ffb49fe60e66cba7275a4b5",
		"dbproxy/ddl/shard/mysql/0001_create.sql":       "f74dea459b0ef4632bebce48d8018f30ad12a82584674feaa05cde193f775cc7",
		"dbproxy/ddl/shard/sqlite/0001_create.sql":      "13805a0b63f23a30c683d3bc90798c60d65153031236e1b03d74bf0701acd44b",
		"projections/list/ddl/sqlite/0001_create.sql":   "2be3b4ed83cf5026249bf1c0e56ee8f8766c219d554d37cfe2e723cdbf431b50",
		"projections/public/ddl/mysql/0001_create.sql":  "9ce64b81f746556f9834ddbd5f124f169ba09c037887930f08f2efabb4e5728f",
		"projections/public/ddl/sqlite/0001_create.sql": "923d2e797844dffb4dd3dc5b840721a723b5e6e661cc0fed213f0bb85b961b5c",
		"projections/stats/ddl/sqlite/0001_create.sql":  "1a593162b0e571f6d83312832b0d8e14f72935a80c6dc0cbb14bc9165b08c099",
	} {
		text, err := os.ReadFile(filepath.Join(testenv.Root(t), file))
		testenv.OK(t, err)
		testenv.Equal(t, "the SHA-256 of "+file, fmt.Sprintf("%x", sha256.Sum256(text)), released)
	}
}
