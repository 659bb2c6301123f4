package guides_test

import (
	"testing"

	"github.com/gaojian/gaojian/server/doctest"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestMedia(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/media.md")
	g.Export("GAOJIAN_SHARDS", "2")
	g.Write("cat.mp4", string(servertest.Video(100, 1)))
	g.Sh("gaojian serve")
	g.Through("archive submit").Want(`BV\w{10}`)
	g.Through("curl").Want(`Location: http://\S+/v1/uploads/up_[0-9a-f]{16}`)
	g.Sh("gaojian verify").Want("2 files")
}
