package mapping

import (
	"fmt"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
)

func TestParseDropsNothing(t *testing.T) {
	t.Parallel()
	const file = "archive:\n  codes:\n    state:\n      open: [NULL, 0]\n"
	m, err := Parse(file)
	testenv.OK(t, err)
	testenv.Equal(t, "the codes", fmt.Sprintf("%q", m.Archive.Codes["state"]["open"]), `["" "0"]`)

	_, err = Parse(file + "---\nvideo:\n  table: video\n")
	testenv.Equal(t, "a second document is refused", err != nil, true)
}
