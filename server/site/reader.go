package site

import (
	"context"
	"time"

	"github.com/maypok86/otter/v2"
	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/projections"
	"github.com/gaojian/gaojian/projections/public"
)

const (
	askTimeout = 2 * time.Second
	// Home's answers are kept for this long, in about so many bytes.
	answerLife     = 2 * time.Second
	answerBytes    = 32 << 20
	answerOverhead = 600
	// A backlog that has given no page for this long has ended, or home has stopped answering.
	backlogLife = 5 * time.Second
)

// Reader answers a site's viewers from its copy. While that copy is outdated although
// home answers, the reader asks home, and uses the copy only if that fails.
// While the copy is unsafe, the reader does not use it at all.
type Reader struct {
	*public.Cache
	mirror  *Mirror
	home    apiv1.PublicServiceClient
	answers *otter.Cache[idgen.AID, *apiv1.PublicArchive] // nil for an archive that is not public
}

// NewReader returns the reader of a mirror's model, which a cache is in front of.
func NewReader(mirror *Mirror, cache *public.Cache, home apiv1.PublicServiceClient) *Reader {
	return &Reader{Cache: cache, mirror: mirror, home: home, answers: otter.Must(&otter.Options[idgen.AID, *apiv1.PublicArchive]{
		MaximumWeight:    answerBytes,
		Weigher:          func(_ idgen.AID, a *apiv1.PublicArchive) uint32 { return uint32(proto.Size(a)) + answerOverhead },
		ExpiryCalculator: otter.ExpiryWriting[idgen.AID, *apiv1.PublicArchive](answerLife),
	})}
}

// Close stops the reader's upkeep.
func (r *Reader) Close() error {
	r.answers.StopAllGoroutines()
	return nil
}

// Get behaves as public.Cache.Get does.
func (r *Reader) Get(ctx context.Context, aids ...idgen.AID) ([]*apiv1.PublicArchive, error) {
	if r.mirror.refused.Load() {
		return nil, ErrTokenRefused
	}
	unsafe := r.unsafe()
	if !unsafe && !r.outdated() {
		return r.Cache.Get(ctx, aids...)
	}
	found, err := r.answers.BulkGet(ctx, aids, otter.BulkLoaderFunc[idgen.AID, *apiv1.PublicArchive](r.askHome))
	switch {
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case err == nil:
		archives := make([]*apiv1.PublicArchive, len(aids))
		for i, aid := range aids {
			archives[i] = found[aid]
		}
		return archives, nil
	case unsafe || fault.Reason(client.Reason(err)) == ErrHomeTooOld.Reason:
		return nil, ErrHomeTooOld.Because(err)
	default:
		return r.Cache.Get(ctx, aids...)
	}
}

// unsafe reports whether the copy has not caught up since home answered that a shard needs a newer program.
// That program may have hidden some of the shard's archives, and only home knows which archives are on the shard.
func (r *Reader) unsafe() bool {
	tooOld := r.mirror.tooOld.Load()
	if tooOld == nil {
		return false
	}
	sinceRefusal := time.Since(*tooOld)
	age, known := r.Age()
	return !known || age >= sinceRefusal
}

// outdated reports whether takedowns are slow to reach the served copy, because they
// go to a new copy that is being filled, or may wait behind a backlog of other changes.
func (r *Reader) outdated() bool {
	current, served := projections.Build(r.mirror.current.Load()), r.Build()
	if current != 0 && served != 0 && current != served {
		return true
	}
	backlog := r.mirror.backlog.Load()
	if backlog == nil || time.Since(*backlog) > backlogLife {
		return false
	}
	age, _ := r.Age()
	return age > answerLife
}

func (r *Reader) askHome(ctx context.Context, aids []idgen.AID) (map[idgen.AID]*apiv1.PublicArchive, error) {
	// Other viewers may wait for this answer, so it goes on if its own viewer leaves.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), askTimeout)
	defer cancel()
	req, found := new(apiv1.BatchGetPublicArchivesRequest), map[idgen.AID]*apiv1.PublicArchive{}
	for _, aid := range aids {
		req.Ids, found[aid] = append(req.Ids, aid.String()), nil
	}
	reply, err := r.home.BatchGetPublicArchives(ctx, req)
	if err != nil {
		return nil, err
	}
	if len(reply.GetUnavailableIds()) > 0 {
		return nil, public.ErrDamaged // Home cannot tell, so the copy answers.
	}
	for _, a := range reply.GetArchives() {
		found[idgen.AID(a.GetAid())] = a
	}
	return found, nil
}
