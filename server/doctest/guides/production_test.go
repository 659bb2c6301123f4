package guides_test

import (
	"testing"

	"github.com/gaojian/gaojian/server/doctest"
)

func TestProduction(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/production.md")
	g.Export("GAOJIAN_SHARDS", "2")
	g.Copy("deploy/flows.yaml")
	g.Through("serve --flows")
	g.Replace("BVID", g.Sh(`curl -H "Authorization: Bearer $(gaojian token --role creator --mid 1)" localhost:8080/v1/archives \
		-d '{"title": "橘猫", "parts": [{"filename": "cat.mp4"}]}'`).Want(`BV\w{10}`))
	g.Replace("ffprobe", "echo")
	g.Start("gaojian worker").Want("/srv/media/cat.mp4(?s).*passed")
	g.Sh("until gaojian production timeline BVID | grep passed; do :; done")
	g.Through("production timeline").Want(`transcode +\d+ +passed`)
	g.Through("production backlog").Want(`copyright +waiting +1 +1`)
	g.Through("flows set").Want(`Changed the flows`)
}
