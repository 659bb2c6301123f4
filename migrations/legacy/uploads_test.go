package legacy_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/legacy/sample"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestAnUploadThatLegacyCouldNotSeeWaitsForOurReview(t *testing.T) {
	r, _, _ := innerRig(t)
	r.fill(2)
	r.start(strings.Replace(sample.Mapping, "    cover_url: cover\n", "", 1) + "  - archive.cover\n")
	r.CLI("legacy", "cutover")
	aid := r.submit(1001, "uploaded").GetAid()
	r.mustEdit(aid, `{"cover_url": "`+r.Upload(1001, servertest.Image())+`"}`)
	cover := r.get(aid).GetCoverUrl()
	r.CLI("legacy", "rollback")

	r.exec("UPDATE archive SET state = 0")
	testenv.Eventually(t, func() error {
		if a := r.get(aid); a.GetLiveRevision() == 0 || a.GetRevision() == a.GetLiveRevision() || a.GetCoverUrl() != cover {
			return fmt.Errorf("the archive is %v", a)
		}
		return nil
	})
	r.CLI("legacy", "verify")
}
