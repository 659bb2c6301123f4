package list

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/replymem"
)

// Hits is an engine's answer to a Query, before it is decoded.
type Hits struct {
	Archives []Hit
	Sizes    map[apiv1.Tab]int // as in Page
}

// Hit is an archive that a query found.
type Hit struct {
	Size    int
	Encoded []byte // left out if it is larger than was asked for
}

// ReadPage answers a query without loading more than about a page of bytes. Its fetch gives
// the sizes of all hits, and the archives themselves up to a size. At first that size is so small
// that all would fit, which is enough for most lists. Otherwise the sizes tell how many to ask for.
func ReadPage(ctx context.Context, q Query, fetch func(q Query, largest int) (Hits, error)) (Page, error) {
	limit, largest := q.Limit, replymem.Page/max(q.Limit, 1)
	for {
		hits, err := fetch(q, largest)
		if err != nil {
			return Page{}, err
		}
		count, bytes := replymem.Fit(hits.Archives, func(hit Hit) int { return hit.Size })
		if err := replymem.Reserve(ctx, bytes); err != nil {
			return Page{}, err
		}
		needed := 0
		for _, hit := range hits.Archives[:count] {
			needed = max(needed, hit.Size)
		}
		if needed > largest {
			q.Limit, largest = min(count+1, limit), needed // One more shows whether the list goes on.
			continue
		}

		page := Page{Sizes: hits.Sizes, Cut: count < len(hits.Archives) || count == q.Limit && q.Limit < limit}
		page.Archives = make([]*apiv1.Archive, count)
		for i, hit := range hits.Archives[:count] {
			page.Archives[i] = new(apiv1.Archive)
			if err := proto.Unmarshal(hit.Encoded, page.Archives[i]); err != nil {
				return Page{}, fmt.Errorf("decode a document of creator %d: %w", q.MID, err)
			}
		}
		return page, nil
	}
}
