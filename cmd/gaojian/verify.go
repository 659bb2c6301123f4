package main

import (
	"fmt"
	"strings"

	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

type verifyCmd struct {
	remote
	output
	Repair bool `help:"Mend the read models where they are wrong."`
}

// maxListed bounds the findings that a JSON report holds; all are counted.
const maxListed = 10_000

type verifyReport struct {
	OK       bool          `json:"ok"`
	Entries  int64         `json:"entries"`
	Archives int64         `json:"archives"`
	InFlux   int64         `json:"in_flux"`
	Found    int64         `json:"found"`
	Repaired int64         `json:"repaired"`
	Findings []jsonMessage `json:"findings"`
	// StoppedJobs holds the cause by the job's name. The data can agree and still be out of date.
	StoppedJobs map[string]string `json:"stopped_jobs,omitempty"`
}

func (c *verifyCmd) Run(e *env) error {
	report := verifyReport{Findings: []jsonMessage{}}
	var jobs *apiv1.ListJobsResponse
	err := c.asAdmin(e, func(conn *grpc.ClientConn) (err error) {
		if err := c.walk(e, conn, &report); err != nil {
			return err
		}
		jobs, err = retrying(e, apiv1.NewJobServiceClient(conn).ListJobs, new(apiv1.ListJobsRequest))
		return err
	})
	if err != nil {
		return err
	}
	report.StoppedJobs = jobs.GetStopped()
	report.OK = report.Found == report.Repaired && len(report.StoppedJobs) == 0

	if c.JSON {
		if err := e.printJSON(report); err != nil {
			return err
		}
	} else {
		e.printf("Checked %d log entries and %d archives: %d findings, %d repaired.\n", report.Entries, report.Archives, report.Found, report.Repaired)
		if report.InFlux > 0 {
			e.printf("%d documents were changing too often to be compared.\n", report.InFlux)
		}
		printStoppedJobs(e, jobs)
	}
	if !report.OK {
		return errReported
	}
	return nil
}

func (c *verifyCmd) walk(e *env, conn *grpc.ClientConn, report *verifyReport) error {
	bar := e.progress(-1, "verifying")
	defer bar.Close()
	for req := (&apiv1.VerifyRequest{Repair: c.Repair}); ; {
		page, err := retrying(e, apiv1.NewVerifyServiceClient(conn).Verify, req)
		if err != nil {
			return err
		}
		report.Entries += int64(page.GetEntries())
		report.Archives += int64(page.GetArchives())
		report.InFlux += int64(page.GetInFlux())
		for _, finding := range page.GetFindings() {
			if report.Found++; finding.GetRepaired() {
				report.Repaired++
			}
			if !c.JSON {
				_ = bar.Clear()
				e.printf("%s\n", describeFinding(finding))
			} else if len(report.Findings) < maxListed {
				report.Findings = append(report.Findings, jsonMessage{finding})
			}
		}
		_ = bar.Set64(report.Archives)
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			return nil
		}
	}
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
