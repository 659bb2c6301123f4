package elastic_test

import (
	"fmt"
	"testing"

	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	pt "github.com/gaojian/gaojian/projections/projectionstest"
)

// A list shows a document whatever shard it names, so some scan must come across it.
func TestADocumentOfNoShardIsScannedOnce(t *testing.T) {
	_, engine := served(t)
	pt.Put(t, engine, pt.Item(1, 1, "sound"))
	for aid, shard := range map[int]string{2: ``, 3: `,"shard":99`, 4: `,"shard":1`} {
		elastictest.Do(t, fmt.Sprintf("PUT /%s/_doc/%d?routing=7", engine.Alias(), aid), fmt.Sprintf(`{"aid":%d,"mid":7,"tab":3%s}`, aid, shard))
	}
	var found [2][]int64
	for shard := range idgen.Shard(2) {
		at, err := projections.CheckpointOf(t.Context(), engine, shard)
		testenv.OK(t, err)
		docs, err := engine.Scan(t.Context(), at, 0, idgen.MaxAID, 10)
		testenv.OK(t, err)
		for _, doc := range docs {
			found[shard] = append(found[shard], int64(doc.AID))
		}
	}
	testenv.Equal(t, "aids by shard", fmt.Sprint(found), "[[1 2 3] [4]]")
}
