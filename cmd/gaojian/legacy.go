package main

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/migrations/legacy"
)

// LegacyCommands adopt a legacy database.
type LegacyCommands struct {
	Legacy struct {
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
	} `cmd:"" help:"Adopt a legacy MySQL database, with no downtime and a way back."`
}

// adoption is the flags of the commands that report on the adoption.
type adoption struct {
	remote
	output
}

func (c *adoption) call(e *env, use func(apiv1.LegacyServiceClient) error) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error { return use(apiv1.NewLegacyServiceClient(conn)) })
}

func (c *adoption) report(e *env, get func(apiv1.LegacyServiceClient) (*apiv1.Adoption, error)) error {
	return c.call(e, func(client apiv1.LegacyServiceClient) error {
		a, err := get(client)
		if err != nil {
			return err
		} else if c.JSON {
			return e.printJSON(a)
		}
		return printAdoption(e, a)
	})
}

func printAdoption(e *env, a *apiv1.Adoption) error {
	t, j := e.table(), a.GetJob()
	t.row("source", a.GetSource())
	t.row("phase", a.GetPhase())
	t.row("job", jobStatus(j))
	if cause := cmp.Or(a.GetStopped(), j.GetProblem()); cause != "" {
		t.row("cause", cause)
	}
	if len(a.GetUnreviewed()) > 0 {
		t.row("neither mapped nor ignored", strings.Join(a.GetUnreviewed(), ", "))
	}
	if j.GetTotal() > 0 {
		t.row(j.GetPhase(), jobProgress(j))
	}
	if a.GetLag() != nil {
		t.row("lag", a.GetLag().AsDuration().Round(time.Millisecond))
	}
	t.row("problems", fmt.Sprintf("%d, and %d waived", a.GetProblems(), a.GetWaived()))
	if a.GetLastPause() != nil {
		t.row("last write pause", a.GetLastPause().AsDuration().Round(time.Millisecond))
	}
	t.row("51-bit ids", fmt.Sprintf("%d%% of creators, and %d by mid", a.GetWideIdPercent(), len(a.GetWideIdMids())))
	for _, space := range slices.Sorted(maps.Keys(a.GetNarrowIdsLeft())) {
		t.row("31-bit "+space+"s left", a.GetNarrowIdsLeft()[space])
	}
	return t.Flush()
}

// await watches the job until the adoption is as wanted.
func (c *adoption) await(e *env, begin func(apiv1.LegacyServiceClient) error, reached func(*apiv1.Adoption) bool) error {
	return c.asAdmin(e, func(conn *grpc.ClientConn) error {
		client := apiv1.NewLegacyServiceClient(conn)
		if err := begin(client); err != nil {
			return err
		}
		var a *apiv1.Adoption
		get := func() (err error) {
			a, err = retrying(e, client.GetAdoption, new(apiv1.GetAdoptionRequest))
			return err
		}
		if _, err := watchJob(e, conn, legacy.JobName, func(*apiv1.Job) bool { return get() == nil && reached(a) }); err != nil {
			return err
		}
		if err := get(); err != nil {
			return err
		} else if a.GetRefusal() != "" {
			return errors.New(a.GetRefusal())
		} else if c.JSON {
			return e.printJSON(a)
		}
		return printAdoption(e, a)
	})
}

func (c *adoption) steer(e *env, action apiv1.AdoptionAction) error {
	var asked *apiv1.SteerAdoptionResponse
	return c.await(e, func(client apiv1.LegacyServiceClient) (err error) {
		asked, err = retrying(e, client.SteerAdoption, &apiv1.SteerAdoptionRequest{Action: action})
		return err
	}, func(a *apiv1.Adoption) bool {
		return a.GetAnsweredRequest() == asked.GetRequest() && a.GetPhase() != string(legacy.Finished) // That ends the job.
	})
}

type legacyStartCmd struct {
	adoption
	From    string `required:"" placeholder:"URL" help:"mysql://user:password@host:3306/database."`
	Mapping string `type:"existingfile" placeholder:"FILE" help:"A mapping file. A lone table archive whose columns are all named like the import fields needs none."`
	Rate    int64  `help:"The most archives a second to copy or compare; 0 for no limit."`
	Moved   bool   `help:"Confirm that the database adopted so far is now at this other address."`
	Detach  bool   `help:"Return at once, and not when the copy has caught up."`
}

func (c *legacyStartCmd) Run(e *env) error {
	return c.await(e, func(client apiv1.LegacyServiceClient) (err error) {
		var mapping []byte
		if c.Mapping != "" {
			if mapping, err = os.ReadFile(c.Mapping); err != nil {
				return err
			} else if len(mapping) == 0 {
				return fmt.Errorf("%s is empty; `gaojian legacy draft` prints a mapping", c.Mapping)
			}
		}
		_, err = client.StartAdoption(e, &apiv1.StartAdoptionRequest{From: c.From, Mapping: string(mapping), Rate: c.Rate, Moved: c.Moved})
		return err
	}, func(a *apiv1.Adoption) bool {
		phase := legacy.Phase(a.GetPhase())
		return c.Detach || (phase == legacy.Following || phase == legacy.WritingBack) && a.GetJob().GetPhase() == a.GetPhase()
	})
}

type legacyStatusCmd struct{ adoption }

func (c *legacyStatusCmd) Run(e *env) error {
	var a *apiv1.Adoption
	err := c.report(e, func(client apiv1.LegacyServiceClient) (_ *apiv1.Adoption, err error) {
		a, err = client.GetAdoption(e, new(apiv1.GetAdoptionRequest))
		return a, err
	})
	if err == nil && a.GetStopped() != "" {
		return errReported
	}
	return err
}

type legacyCutoverCmd struct{ adoption }

func (c *legacyCutoverCmd) Run(e *env) error {
	return c.steer(e, apiv1.AdoptionAction_ADOPTION_ACTION_CUTOVER)
}

type legacyRollbackCmd struct{ adoption }

func (c *legacyRollbackCmd) Run(e *env) error {
	return c.steer(e, apiv1.AdoptionAction_ADOPTION_ACTION_ROLLBACK)
}

type legacyFinishCmd struct{ adoption }

func (c *legacyFinishCmd) Run(e *env) error {
	return c.steer(e, apiv1.AdoptionAction_ADOPTION_ACTION_FINISH)
}

type legacyAbandonCmd struct{ adoption }

func (c *legacyAbandonCmd) Run(e *env) error {
	return c.await(e, func(client apiv1.LegacyServiceClient) error {
		_, err := client.AbandonAdoption(e, new(apiv1.AbandonAdoptionRequest))
		return err
	}, func(*apiv1.Adoption) bool { return false })
}

type legacyWaiveCmd struct {
	adoption
	AIDs []int64 `arg:"" optional:"" name:"aid" help:"The archives."`
	All  bool    `help:"Waive every problem now listed."`
}

func (c *legacyWaiveCmd) Run(e *env) error {
	return c.report(e, func(client apiv1.LegacyServiceClient) (*apiv1.Adoption, error) {
		return client.WaiveLegacyProblems(e, &apiv1.WaiveLegacyProblemsRequest{Aids: c.AIDs, All: c.All})
	})
}

type legacyIDsCmd struct {
	adoption
	Percent int32   `required:"" help:"The share of creators, from 0 to 100."`
	MIDs    []int64 `name:"mids" help:"Creators who get them whatever the share. It replaces the earlier list."`
}

func (c *legacyIDsCmd) Run(e *env) error {
	return c.report(e, func(client apiv1.LegacyServiceClient) (*apiv1.Adoption, error) {
		return client.RollOutWideIds(e, &apiv1.RollOutWideIdsRequest{Percent: c.Percent, Mids: c.MIDs})
	})
}
