package query

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/projections/public"
)

// MaxBatchGet is the most ids in one batch.
const MaxBatchGet = 100

// staleAfter allows for an idle C side, which confirms that it is up to date only about once a second.
const staleAfter = 2 * time.Second

// PublicArchives is where viewers' reads go: a public.Guard at home, and a copy at a second site.
type PublicArchives interface {
	// Get behaves as public.Cache.Get does.
	Get(context.Context, ...idgen.AID) ([]*apiv1.PublicArchive, error)
	// Age returns how old the answers can be, if that is known.
	Age() (time.Duration, bool)
}

// Viewers serves the C side.
type Viewers struct {
	archives PublicArchives
	grace    grace
}

// NewViewers returns the C side that serves some archives.
func NewViewers(archives PublicArchives) *Viewers { return &Viewers{archives: archives} }

// Staleness returns the age of the C side's answers if it has fallen behind, and otherwise zero.
func (v *Viewers) Staleness() time.Duration {
	if age, _ := v.archives.Age(); age > staleAfter {
		return age
	}
	return 0
}

func (v *Viewers) get(ctx context.Context, aids ...idgen.AID) (found []*apiv1.PublicArchive, err error) {
	err = v.grace.read(ctx, func() error {
		found, err = v.archives.Get(ctx, aids...)
		return err
	})
	return found, err
}

// Get returns the public archive that an aid or a bvid names.
func (v *Viewers) Get(ctx context.Context, id string) (*apiv1.PublicArchive, error) {
	aid, err := idgen.Parse(id)
	if err != nil {
		return nil, err
	}
	found, err := v.get(ctx, aid)
	if err != nil {
		return nil, err
	}
	if found[0] == nil {
		return nil, archive.ErrNotFound
	}
	return found[0], nil
}

// BatchGet returns the public archives among ids, each of which may be several apart by commas.
// One whose row is damaged is listed as unavailable, so that the others are served.
func (v *Viewers) BatchGet(ctx context.Context, given []string) (*apiv1.BatchGetPublicArchivesResponse, error) {
	var (
		ids  []string
		aids []idgen.AID
		bad  fault.Fields
	)
	for _, several := range given {
		for id := range strings.FieldsFuncSeq(several, func(r rune) bool { return r == ',' || r == ' ' }) {
			if len(ids) == MaxBatchGet {
				return nil, fault.BadField("ids", "has more than %d ids", MaxBatchGet)
			}
			aid, err := idgen.Parse(id)
			if err != nil {
				bad.Add(fmt.Sprintf("ids[%d]", len(ids)), "is neither an aid nor a bvid")
			}
			ids, aids = append(ids, id), append(aids, aid)
		}
	}
	if err := bad.Err(); err != nil {
		return nil, err
	}

	found, err := v.get(ctx, aids...)
	damaged, othersFound := errors.AsType[public.DamagedAIDs](err)
	if err != nil && !othersFound {
		return nil, err
	}
	resp := &apiv1.BatchGetPublicArchivesResponse{Archives: make([]*apiv1.PublicArchive, 0, len(found))}
	for i, a := range found {
		switch {
		case a != nil:
			resp.Archives = append(resp.Archives, a)
		case slices.Contains(damaged, aids[i]):
			resp.UnavailableIds = append(resp.UnavailableIds, ids[i])
		default:
			resp.MissingIds = append(resp.MissingIds, ids[i])
		}
	}
	return resp, nil
}
