package guides_test

import (
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/demo/clip"
	"github.com/gaojian/gaojian/server/doctest"
)

func TestProduction(t *testing.T) {
	t.Parallel()
	testenv.Program(t, "ffmpeg")
	g := doctest.Open(t, "docs/production.md")
	g.Export("GAOJIAN_SHARDS", "2")
	for _, file := range []string{"flows.yaml", "ffmpeg.yaml", "ffmpeg.sh"} {
		g.Copy("deploy/" + file)
	}
	g.Write("cat.mov", string(clip.Clip{Seconds: 1}.MP4()))
	g.Through("serve --flows")
	g.Replace("BVID", g.Through("archive submit").Want(`BV\w{10}`))
	g.Sh("until gaojian archive get BVID | grep 'in review'; do sleep 0.1; done")
	g.Through("production timeline").Want(`transcode +\d+ +passed`)
	g.Through("production backlog").Want(`review +\w+ +1 `)
	g.Through("flows set").Want(`Changed the flows`)
	g.Through("categories remove").Want(`Removed category 1`)
}
