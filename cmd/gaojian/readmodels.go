package main

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc"

	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type statusCmd struct{ remoteReport }

func (c *statusCmd) Run(e *env, conn *grpc.ClientConn) error {
	resp, err := apiv1.NewReadModelServiceClient(conn).GetStatus(e, new(apiv1.GetStatusRequest))
	if err != nil {
		return err
	}
	heldUp := slices.ContainsFunc(resp.GetLags(), func(lag *apiv1.Lag) bool { return lag.GetProblem() != "" })
	return c.reportHealth(e, resp, !heldUp && len(resp.GetStoppages()) == 0, func(p *printer) {
		p.row("FOLLOWER", "SHARD", "BEHIND", "AGE", "PROBLEM")
		for _, lag := range resp.GetLags() {
			behind, age := "?", "?"
			if lag.Entries != nil {
				behind, age = fmt.Sprint(lag.GetEntries()), lag.GetAge().AsDuration().Round(time.Millisecond).String()
			}
			p.row(lag.GetFollower(), lag.GetShard(), behind, age, lag.GetProblem())
		}
		for _, shard := range slices.Sorted(maps.Keys(resp.GetEras())) {
			p.line("Shard %d lost history in a restore or a failover, and is in era %d.", shard, resp.GetEras()[shard])
		}
		if held := resp.GetSwitches(); len(held) > 0 {
			p.line("Switches hold work back: %s. `gaojian switch` changes them.", strings.Join(held, ", "))
		}
		for _, stoppage := range resp.GetStoppages() {
			p.line("Stopped: %s: %s", stoppage.GetWhat(), stoppage.GetCause())
		}
	})
}

type rebuildCmd struct {
	remoteReport
	Model  string `arg:"" enum:"list,public" help:"list or public."`
	Rate   int64  `help:"The most archives to copy a second. By default there is no limit."`
	Detach bool   `help:"Start the job and return; 'gaojian jobs' shows it."`
}

func (c *rebuildCmd) Run(e *env, conn *grpc.ClientConn) error {
	j, err := apiv1.NewReadModelServiceClient(conn).Rebuild(e, &apiv1.RebuildRequest{Model: c.Model, Rate: c.Rate})
	if err != nil {
		return err
	} else if c.Detach {
		return c.report(e, j, func(p *printer) { printJob(p, j) })
	}
	return c.awaitJob(e, conn, j.GetName(), func(p *printer, j *apiv1.Job) { p.line("Rebuilt %s from %d archives.", c.Model, j.GetDone()) })
}

type verifyCmd struct {
	remoteReport
	Repair bool `help:"Mend the read models where they are wrong."`
}

// maxListed bounds the findings that a JSON report holds; all are counted.
const maxListed = 10_000

type verifyReport struct {
	OK       bool       `json:"ok"`
	Entries  int64      `json:"entries"`
	Archives int64      `json:"archives"`
	Files    int64      `json:"files"`
	InFlux   int64      `json:"in_flux"`
	Found    int64      `json:"found"`
	Repaired int64      `json:"repaired"`
	Findings []rpc.JSON `json:"findings"`
	// StoppedJobs holds the cause by the job's name. The data can agree and still be out of date.
	StoppedJobs map[string]string `json:"stopped_jobs,omitempty"`
}

func (c *verifyCmd) Run(e *env, conn *grpc.ClientConn) error {
	report, err := c.walk(e, conn)
	if err != nil {
		return err
	}
	jobs, err := rpc.Retrying(apiv1.NewJobServiceClient(conn).ListJobs)(e, new(apiv1.ListJobsRequest))
	if err != nil {
		return err
	}
	report.StoppedJobs = jobs.GetStopped()
	report.OK = report.Found == report.Repaired && len(report.StoppedJobs) == 0
	return c.reportHealth(e, report, report.OK, func(p *printer) {
		p.line("Checked %d log entries and %d archives: %d findings, %d repaired.", report.Entries, report.Archives, report.Found, report.Repaired)
		if report.Files > 0 {
			p.line("That includes %d files in the media store.", report.Files)
		}
		if report.InFlux > 0 {
			p.line("%d documents were changing too often to be compared.", report.InFlux)
		}
		printStoppedJobs(p, jobs)
	})
}

// walk verifies the whole store. Unless the report is to be JSON, it prints each finding as it comes.
func (c *verifyCmd) walk(e *env, conn *grpc.ClientConn) (*verifyReport, error) {
	bar := e.progress(-1, "verifying")
	defer bar.Close()
	req, report := &apiv1.VerifyRequest{Repair: c.Repair}, &verifyReport{Findings: []rpc.JSON{}}
	return report, rpc.EachPage(e, rpc.Retrying(apiv1.NewVerifyServiceClient(conn).Verify), req, &req.PageToken, func(page *apiv1.VerifyResponse) error {
		report.Entries += int64(page.GetEntries())
		report.Archives += int64(page.GetArchives())
		report.Files += int64(page.GetFiles())
		report.InFlux += int64(page.GetInFlux())
		for _, finding := range page.GetFindings() {
			report.Found++
			if finding.GetRepaired() {
				report.Repaired++
			}
			if !c.JSON {
				_ = bar.Clear()
				e.printf("%s\n", describeFinding(finding))
			} else if len(report.Findings) < maxListed {
				report.Findings = append(report.Findings, rpc.JSON{Message: finding})
			}
		}
		_ = bar.Set64(report.Archives)
		return nil
	})
}

func describeFinding(f *apiv1.Finding) string {
	text := fmt.Sprintf("shard %d", f.GetShard())
	if f.GetAid() != 0 {
		text += fmt.Sprintf(", archive %d", f.GetAid())
	}
	text += fmt.Sprintf(": %s: %s", f.GetSubject(), word(f.GetProblem()))
	if len(f.GetFields()) > 0 {
		text += " in " + strings.Join(f.GetFields(), ", ")
	}
	if f.GetDetail() != "" {
		text += ": " + f.GetDetail()
	}
	if f.GetRepaired() {
		text += " (repaired)"
	}
	return printable(text)
}
