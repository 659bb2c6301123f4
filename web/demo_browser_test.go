package web_test

import (
	"fmt"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/demo"
)

func TestTheDemosVideoPlaysInBothBrowsers(t *testing.T) {
	s := start(t)
	samples, err := demo.Seed(t.Context(), s.Store, s.Commands, s.Uploads)
	testenv.OK(t, err)
	s.Verify()
	play := fmt.Sprintf(`(v => { document.body.prepend(v); v.play() })(Object.assign(document.createElement("video"), {id: "sample", muted: true, autoplay: true, src: %q}))`, samples.Video)
	const played = `(v => v.ended && v.videoWidth == 256 && v.duration == 4 && v.getVideoPlaybackQuality().totalVideoFrames > 50)(document.getElementById("sample"))`

	chromium := s.tabOf(startBrowser(t), reviewer)
	chromium.do(run(play))
	chromium.await(played)

	firefox := s.firefoxOf(reviewer)
	firefox.evaluate(play)
	testenv.Eventually(t, func() error {
		if firefox.evaluate(played) != "true" {
			return fmt.Errorf("Firefox has not played it; its error is %s", firefox.evaluate(`document.getElementById("sample").error?.message`))
		}
		return nil
	})
}
