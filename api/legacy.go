package api

import (
	"context"
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/migrations/legacy"
)

// Legacy returns the service that adopts a legacy database.
func Legacy(adopter *legacy.Adopter) Service {
	return Service{
		Desc:   &apiv1.LegacyService_ServiceDesc,
		Impl:   &adoptions{adopter: adopter},
		Routes: routes(apiv1.RegisterLegacyServiceHandlerClient, apiv1.NewLegacyServiceClient),
		Access: map[string]Access{
			"StartAdoption": admins, "GetAdoption": admins, "SteerAdoption": admins, "AbandonAdoption": admins,
			"VerifyAdoption": admins, "ListLegacyProblems": admins, "WaiveLegacyProblems": admins, "RollOutWideIds": admins,
		},
	}
}

type adoptions struct {
	apiv1.UnimplementedLegacyServiceServer
	adopter *legacy.Adopter
}

func (s *adoptions) StartAdoption(ctx context.Context, req *apiv1.StartAdoptionRequest) (*apiv1.Adoption, error) {
	from, err := sqldb.ParseURL(req.GetFrom())
	if err != nil {
		return nil, err
	} else if req.GetRate() < 0 {
		return nil, fault.BadField("rate", "must not be negative")
	}
	return s.statusAfter(ctx, s.adopter.Start(ctx, from, req.GetMapping(), legacy.StartOptions{Rate: req.GetRate(), Moved: req.GetMoved()}))
}

func (s *adoptions) GetAdoption(ctx context.Context, _ *apiv1.GetAdoptionRequest) (*apiv1.Adoption, error) {
	return s.statusAfter(ctx, nil)
}

func (s *adoptions) SteerAdoption(ctx context.Context, req *apiv1.SteerAdoptionRequest) (*apiv1.SteerAdoptionResponse, error) {
	action, known := map[apiv1.AdoptionAction]legacy.Action{
		apiv1.AdoptionAction_ADOPTION_ACTION_CUTOVER:  legacy.CutOver,
		apiv1.AdoptionAction_ADOPTION_ACTION_ROLLBACK: legacy.RollBack,
		apiv1.AdoptionAction_ADOPTION_ACTION_FINISH:   legacy.Finish,
	}[req.GetAction()]
	if !known {
		return nil, fault.BadField("action", "must be ADOPTION_ACTION_CUTOVER, ADOPTION_ACTION_ROLLBACK or ADOPTION_ACTION_FINISH")
	}
	request, err := s.adopter.Ask(ctx, action)
	return &apiv1.SteerAdoptionResponse{Request: string(request)}, err
}

func (s *adoptions) AbandonAdoption(ctx context.Context, _ *apiv1.AbandonAdoptionRequest) (*apiv1.Adoption, error) {
	return s.statusAfter(ctx, s.adopter.Abandon(ctx))
}

func (s *adoptions) VerifyAdoption(ctx context.Context, req *apiv1.VerifyAdoptionRequest) (*apiv1.VerifyAdoptionResponse, error) {
	after, err := legacyCursor(req.GetPageToken())
	if err != nil {
		return nil, err
	}
	page, err := s.adopter.Verify(ctx, after)
	resp := &apiv1.VerifyAdoptionResponse{Compared: int64(page.Compared), Waived: int64(page.Waived), Busy: int64(page.Busy)}
	for _, d := range page.Differences {
		view := &apiv1.LegacyDifference{Aid: int64(d.AID), InLegacy: d.Legacy, Here: d.Here}
		for _, field := range d.Fields {
			view.Fields = append(view.Fields, string(field))
		}
		resp.Differences = append(resp.Differences, view)
	}
	if page.Next != nil {
		resp.NextPageToken = page.Next.String()
	}
	return resp, err
}

func (s *adoptions) ListLegacyProblems(ctx context.Context, req *apiv1.ListLegacyProblemsRequest) (*apiv1.ListLegacyProblemsResponse, error) {
	const pageSize = 1000
	after, err := legacyCursor(req.GetPageToken())
	if err != nil {
		return nil, err
	}
	problems, err := s.adopter.Problems(ctx, after, pageSize)
	resp := new(apiv1.ListLegacyProblemsResponse)
	for _, p := range problems {
		resp.Problems = append(resp.Problems, &apiv1.LegacyProblem{Aid: int64(p.AID), Cause: p.Cause, Waived: p.Waived})
	}
	if len(problems) == pageSize {
		resp.NextPageToken = problems[pageSize-1].AID.String()
	}
	return resp, err
}

func legacyCursor(token string) (after *idgen.AID, err error) {
	if token != "" {
		n, err := strconv.ParseInt(token, 10, 64)
		if err != nil {
			return nil, fault.BadField("page_token", "is not one that this call returned")
		}
		after = new(idgen.AID(n))
	}
	return after, nil
}

func (s *adoptions) WaiveLegacyProblems(ctx context.Context, req *apiv1.WaiveLegacyProblemsRequest) (*apiv1.Adoption, error) {
	return s.statusAfter(ctx, s.adopter.Waive(ctx, convertIDs[idgen.AID](req.GetAids()), req.GetAll()))
}

func (s *adoptions) RollOutWideIds(ctx context.Context, req *apiv1.RollOutWideIdsRequest) (*apiv1.Adoption, error) { //nolint:revive // The proto names it.
	return s.statusAfter(ctx, s.adopter.RollOut(ctx, idgen.Rollout{Percent: int(req.GetPercent()), MIDs: convertIDs[idgen.MID](req.GetMids())}))
}

func convertIDs[To, From ~int64](ids []From) []To {
	converted := make([]To, len(ids))
	for i, id := range ids {
		converted[i] = To(id)
	}
	return converted
}

// statusAfter returns the adoption as a call has left it, unless that failed.
func (s *adoptions) statusAfter(ctx context.Context, err error) (*apiv1.Adoption, error) {
	if err != nil {
		return nil, err
	}
	status, err := s.adopter.Status(ctx)
	view := &apiv1.Adoption{
		Source: string(status.Source), Phase: string(status.Phase), Job: jobView(status.Job), Problems: status.Problems, Waived: status.Waived,
		Stopped: status.Stoppage, Unreviewed: status.Unreviewed,
		WideIdPercent: int32(status.IDs.Rollout.Percent), WideIdMids: convertIDs[int64](status.IDs.Rollout.MIDs), NarrowIdsLeft: map[string]int64{},
	}
	if status.Phase != legacy.Backfilling && status.Phase != legacy.Finished && !status.AsOf.IsZero() {
		view.Lag = durationpb.New(max(time.Since(status.AsOf), 0))
	}
	if status.Answered {
		view.AnsweredRequest, view.Refusal = string(status.Request), status.Refusal
	}
	if status.Pause > 0 {
		view.LastPause = durationpb.New(status.Pause)
	}
	for space, free := range status.IDs.Free {
		view.NarrowIdsLeft[string(space)] = free.Left()
	}
	return view, err
}
