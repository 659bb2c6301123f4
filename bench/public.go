package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"

	"google.golang.org/protobuf/proto"

	"github.com/gaojian/gaojian/api"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

func init() {
	register(scenario{name: "public-get", unit: "gets/s", target: 0.7, prepare: preparePublicGets})
}

const publicCallers = 256

func preparePublicGets(ctx context.Context, r *run) (ours, baseline side) {
	archives := cmp.Or(r.Archives, sized(r, 1_000_000, 20_000))
	g, typical := r.startFilled(ctx, r.corpus, archives)
	limit := readyProgram.start(ctx, r, must(proto.Marshal(typical)))
	popular := newZipf(archives)
	gets := publicGets(g.process, r.corpus, popular)
	r.repeat(ctx, publicCallers, archives/2, gets) // fills the cache
	return r.saturate(g.process, publicCallers, gets), r.saturate(limit, publicCallers, publicGets(limit, r.corpus, popular))
}

func publicGets(s *process, c corpus, popular zipf) operation {
	return func(ctx context.Context, random *rand.Rand) error {
		_, err := apiv1.NewPublicServiceClient(s.conn).GetPublicArchive(ctx, &apiv1.GetPublicArchiveRequest{Id: c.id(popular.draw(random))})
		return err
	}
}

// startFilled starts our server on archives that its read models have caught up
// with, and a cache that holds a tenth of them. It also returns a sample as viewers get it.
func (r *run) startFilled(ctx context.Context, c corpus, archives int) (*gaojian, *apiv1.BatchGetPublicArchivesResponse) {
	g := r.startGaojian(ctx, setup{})
	r.logf("loading %d archives", archives)
	g.load(ctx, c.rows(archives))
	g.do(ctx, catchUp)
	req := new(apiv1.BatchGetPublicArchivesRequest)
	for i := range 100 {
		req.Ids = append(req.Ids, c.id(i))
	}
	typical := must(apiv1.NewPublicServiceClient(g.conn).BatchGetPublicArchives(ctx, req))
	const overhead = 600 // what the cache charges an entry beyond its encoding
	entry := proto.Size(typical)/len(req.GetIds()) + overhead
	g.Flags = []string{fmt.Sprint("--cache-mib=", max(1, archives/10*entry>>20))}
	g.restart(ctx)
	return g, typical
}

// readyProgram is the limit of the front: it looks nothing up.
var readyProgram = newProgram("ready", func(ctx context.Context, h host, encoded []byte) error {
	var typical apiv1.BatchGetPublicArchivesResponse
	ok(proto.Unmarshal(encoded, &typical))
	service := api.Public(nil)
	service.Impl = readyArchives{ready: typical.GetArchives()}
	return h.serve(ctx, service)
})

var _ apiv1.PublicServiceServer = readyArchives{}

type readyArchives struct {
	apiv1.UnimplementedPublicServiceServer
	ready []*apiv1.PublicArchive
}

func (a readyArchives) GetPublicArchive(context.Context, *apiv1.GetPublicArchiveRequest) (*apiv1.PublicArchive, error) {
	return a.ready[rand.IntN(len(a.ready))], nil
}
