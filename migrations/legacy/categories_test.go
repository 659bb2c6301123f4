package legacy_test

import (
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/migrations/legacy/sample"
)

func TestALegacyMastersCategoriesNeedNotBeListed(t *testing.T) {
	r := quickRig(t)
	r.CLI("categories", "add", "1", "Music")
	r.fill(2)
	r.exec("UPDATE archive SET typeid = 77")
	r.start(sample.Mapping)
	r.exec("UPDATE archive SET typeid = 78 WHERE id = 2")
	r.CLI("legacy", "cutover")
	testenv.Equal(t, "the copied row's category", r.get(1).GetCategoryId(), 77)
	testenv.Equal(t, "the changed row's category", r.get(2).GetCategoryId(), 78)
	contains(t, r.edit(1, `{"category_id": 78}`).Body, "category_id is 78")
}
