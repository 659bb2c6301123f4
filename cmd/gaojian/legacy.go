package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/migrations/legacy"
)

type legacyCmd struct {
	Draft    legacyDraftCmd    `cmd:"" help:"Print a mapping file drafted from a live schema."`
	Start    legacyStartCmd    `cmd:"" help:"Check a database, copy it and follow it; or resume."`
	Status   legacyStatusCmd   `cmd:"" help:"Show the phase, the progress and the lag, and exit with 1 if changes are not being carried."`
	Verify   legacyVerifyCmd   `cmd:"" help:"Compare every mapped field on both sides."`
	Problems legacyProblemsCmd `cmd:"" help:"List the archives that cannot be carried to the other side."`
	Waive    legacyWaiveCmd    `cmd:"" help:"Let the master change despite some problems."`
	Cutover  legacyCutoverCmd  `cmd:"" help:"Stop the old writers and open ours; changes are written back."`
	Rollback legacyRollbackCmd `cmd:"" help:"Give the writes back to the old application."`
	Finish   legacyFinishCmd   `cmd:"" help:"Stop writing back, for good."`
	Abandon  legacyAbandonCmd  `cmd:"" help:"End a stopped adoption, and open our writes on what was copied."`
	IDs      legacyIDsCmd      `cmd:"" name:"ids" help:"Choose the creators who get 51-bit ids."`
	Audit    legacyAuditCmd    `cmd:"" help:"List a database's columns that are too narrow for 51-bit ids."`
	Sample   legacySampleCmd   `cmd:"" help:"Make and write to a sample legacy database, to rehearse on."`
}

func printAdoption(p *printer, a *apiv1.Adoption) {
	j := a.GetJob()
	p.row("source", a.GetSource())
	p.row("phase", a.GetPhase())
	p.row("job", jobStatus(j))
	if cause := cmp.Or(a.GetStopped(), j.GetProblem()); cause != "" {
		p.row("cause", cause)
	}
	if len(a.GetUnreviewed()) > 0 {
		p.row("neither mapped nor ignored", strings.Join(a.GetUnreviewed(), ", "))
	}
	if j.GetTotal() > 0 {
		p.row(j.GetPhase(), jobProgress(j))
	}
	if a.GetLag() != nil {
		p.row("lag", lengthOf(a.GetLag()))
	}
	p.row("problems", fmt.Sprintf("%d, and %d waived", a.GetProblems(), a.GetWaived()))
	if a.GetLastPause() != nil {
		p.row("last write pause", lengthOf(a.GetLastPause()))
	}
	p.row("51-bit ids", fmt.Sprintf("%d%% of creators, and %d by mid", a.GetWideIdPercent(), len(a.GetWideIdMids())))
	for _, space := range slices.Sorted(maps.Keys(a.GetNarrowIdsLeft())) {
		p.row("31-bit "+space+"s left", a.GetNarrowIdsLeft()[space])
	}
}

// awaitAdoption watches the job until it ends or reached accepts the adoption, and then reports the adoption.
func (o output) awaitAdoption(e *env, conn *grpc.ClientConn, reached func(*apiv1.Adoption) bool) error {
	if _, err := watchJob(e, conn, legacy.JobName, func(*apiv1.Job) bool {
		a, err := getAdoption(e, conn)
		return err == nil && reached(a)
	}); err != nil {
		return err
	}
	a, err := getAdoption(e, conn)
	if err != nil {
		return err
	} else if a.GetRefusal() != "" {
		return errors.New(a.GetRefusal())
	}
	return o.report(e, a, func(p *printer) { printAdoption(p, a) })
}

func getAdoption(e *env, conn *grpc.ClientConn) (*apiv1.Adoption, error) {
	return rpc.Retrying(apiv1.NewLegacyServiceClient(conn).GetAdoption)(e, new(apiv1.GetAdoptionRequest))
}

func (o output) steerAdoption(e *env, conn *grpc.ClientConn, action apiv1.AdoptionAction) error {
	asked, err := rpc.Retrying(apiv1.NewLegacyServiceClient(conn).SteerAdoption)(e, &apiv1.SteerAdoptionRequest{Action: action})
	if err != nil {
		return err
	}
	return o.awaitAdoption(e, conn, func(a *apiv1.Adoption) bool {
		// Finishing ends the job, so the command waits for that instead.
		return a.GetAnsweredRequest() == asked.GetRequest() && a.GetPhase() != string(legacy.Finished)
	})
}

type legacyStartCmd struct {
	remoteReport
	From    string `required:"" placeholder:"URL" help:"mysql://user:password@host:3306/database."`
	Mapping string `type:"existingfile" placeholder:"FILE" help:"A mapping file. A lone table archive whose columns are all named like the import fields needs none."`
	Rate    int64  `help:"The most archives a second to copy or compare; 0 for no limit."`
	Moved   bool   `help:"Confirm that the database adopted so far is now at this other address."`
	Detach  bool   `help:"Return at once, and not when the copy has caught up."`
}

func (c *legacyStartCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.StartAdoptionRequest{From: c.From, Rate: c.Rate, Moved: c.Moved}
	if c.Mapping != "" {
		mapping, err := os.ReadFile(c.Mapping)
		if err != nil {
			return err
		} else if len(mapping) == 0 {
			return fmt.Errorf("%s is empty; `gaojian legacy draft` prints a mapping", c.Mapping)
		}
		req.Mapping = string(mapping)
	}
	if _, err := apiv1.NewLegacyServiceClient(conn).StartAdoption(e, req); err != nil {
		return err
	}
	return c.awaitAdoption(e, conn, func(a *apiv1.Adoption) bool {
		phase := legacy.Phase(a.GetPhase())
		return c.Detach || (phase == legacy.Following || phase == legacy.WritingBack) && a.GetJob().GetPhase() == a.GetPhase()
	})
}

type legacyStatusCmd struct{ remoteReport }

func (c *legacyStatusCmd) Run(e *env, conn *grpc.ClientConn) error {
	a, err := apiv1.NewLegacyServiceClient(conn).GetAdoption(e, new(apiv1.GetAdoptionRequest))
	if err != nil {
		return err
	}
	return c.reportHealth(e, a, a.GetStopped() == "", func(p *printer) { printAdoption(p, a) })
}

type legacyCutoverCmd struct{ remoteReport }

func (c *legacyCutoverCmd) Run(e *env, conn *grpc.ClientConn) error {
	return c.steerAdoption(e, conn, apiv1.AdoptionAction_ADOPTION_ACTION_CUTOVER)
}

type legacyRollbackCmd struct{ remoteReport }

func (c *legacyRollbackCmd) Run(e *env, conn *grpc.ClientConn) error {
	return c.steerAdoption(e, conn, apiv1.AdoptionAction_ADOPTION_ACTION_ROLLBACK)
}

type legacyFinishCmd struct{ remoteReport }

func (c *legacyFinishCmd) Run(e *env, conn *grpc.ClientConn) error {
	return c.steerAdoption(e, conn, apiv1.AdoptionAction_ADOPTION_ACTION_FINISH)
}

type legacyAbandonCmd struct{ remoteReport }

func (c *legacyAbandonCmd) Run(e *env, conn *grpc.ClientConn) error {
	if _, err := apiv1.NewLegacyServiceClient(conn).AbandonAdoption(e, new(apiv1.AbandonAdoptionRequest)); err != nil {
		return err
	}
	return c.awaitAdoption(e, conn, func(*apiv1.Adoption) bool { return false })
}

type legacyWaiveCmd struct {
	remoteReport
	AIDs []int64 `arg:"" optional:"" name:"aid" help:"The archives."`
	All  bool    `help:"Waive every problem now listed."`
}

func (c *legacyWaiveCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.WaiveLegacyProblemsRequest{Aids: c.AIDs, All: c.All}
	return ask(e, c.output, apiv1.NewLegacyServiceClient(conn).WaiveLegacyProblems, req, printAdoption)
}

type legacyIDsCmd struct {
	remoteReport
	Percent int32   `required:"" help:"The share of creators, from 0 to 100."`
	MIDs    []int64 `name:"mids" help:"Creators who get them whatever the share. It replaces the earlier list."`
}

func (c *legacyIDsCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := &apiv1.RollOutWideIdsRequest{Percent: c.Percent, Mids: c.MIDs}
	return ask(e, c.output, apiv1.NewLegacyServiceClient(conn).RollOutWideIds, req, printAdoption)
}

// maxDifferences bounds the differences that verify keeps and prints.
const maxDifferences = 1000

type legacyVerifyCmd struct{ remoteReport }

func (c *legacyVerifyCmd) Run(e *env, conn *grpc.ClientConn) error {
	req, all, differing := new(apiv1.VerifyAdoptionRequest), new(apiv1.VerifyAdoptionResponse), 0
	bar := e.progress(-1, "comparing")
	err := rpc.EachPage(e, rpc.Retrying(apiv1.NewLegacyServiceClient(conn).VerifyAdoption), req, &req.PageToken, func(page *apiv1.VerifyAdoptionResponse) error {
		all.Compared += page.GetCompared()
		all.Waived += page.GetWaived()
		all.Busy += page.GetBusy()
		differing += len(page.GetDifferences())
		all.Differences = append(all.Differences, page.GetDifferences()...)[:min(differing, maxDifferences)]
		_ = bar.Set64(all.GetCompared())
		return nil
	})
	_ = bar.Close()
	if err != nil {
		return err
	}
	a, err := getAdoption(e, conn)
	if err != nil {
		return err
	}
	err = c.reportHealth(e, all, differing == 0, func(p *printer) {
		for _, d := range all.GetDifferences() {
			p.line("%d %s", d.GetAid(), describeDifference(d))
		}
		p.line("Compared %d archives: %d differ, %d are waived, and %d changed too often to tell.", all.GetCompared(), differing, all.GetWaived(), all.GetBusy())
	})
	if a.GetStopped() != "" {
		return fmt.Errorf("the adoption has stopped: %s", a.GetStopped())
	}
	return err
}

func describeDifference(d *apiv1.LegacyDifference) string {
	switch {
	case !d.GetHere():
		return "is only in legacy"
	case !d.GetInLegacy():
		return "is only here"
	}
	return "differs in " + strings.Join(d.GetFields(), ", ")
}

type legacyProblemsCmd struct{ remoteReport }

func (c *legacyProblemsCmd) Run(e *env, conn *grpc.ClientConn) error {
	req := new(apiv1.ListLegacyProblemsRequest)
	return rpc.EachPage(e, rpc.Retrying(apiv1.NewLegacyServiceClient(conn).ListLegacyProblems), req, &req.PageToken, func(page *apiv1.ListLegacyProblemsResponse) error {
		for _, problem := range page.GetProblems() {
			name := fmt.Sprint(problem.GetAid())
			if problem.GetWaived() {
				name += " (waived)"
			}
			if err := c.report(e, problem, func(p *printer) { p.line("%s: %s", name, problem.GetCause()) }); err != nil {
				return err
			}
		}
		return nil
	})
}
