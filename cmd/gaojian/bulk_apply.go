package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/api/client"
	"github.com/gaojian/gaojian/api/rpc"
	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// selection is the flags of every bulk change.
type selection struct {
	mutation
	filter
	DryRun bool `help:"Report what would happen, and store nothing."`
	Yes    bool `short:"y" help:"Do not ask first."`
}

type bulkReport struct {
	DryRun    bool          `json:"dry_run"`
	Matched   int           `json:"matched"`
	Changed   int           `json:"changed"`
	Unchanged int           `json:"unchanged"`
	Failed    []bulkFailure `json:"failed"`
}

type bulkFailure struct {
	ID     string `json:"id"`
	Reason string `json:"reason"`
	Cause  string `json:"cause"`
}

const previewed = 10

// apply finds every match before it changes the first, so that it acts on what
// was confirmed, however the changes reshape the list.
func (s selection) apply(e *env, verb string, call bulkCall) error {
	conn, err := s.dial(e, auth.Admin)
	if err != nil {
		return err
	}
	ctx := s.actIfGateway(e, conn)
	ids, preview, err := s.matches(ctx, conn)
	if err != nil {
		return err
	}
	if s.DryRun && !s.JSON {
		fmt.Fprint(e.stdout, preview)
	} else if !s.DryRun && !s.Yes && len(ids) > 0 {
		if err := confirmBulk(e, preview, verb, len(ids)); err != nil {
			return err
		}
	}

	report := bulkReport{DryRun: s.DryRun, Matched: len(ids), Failed: []bulkFailure{}}
	err = s.send(ctx, e, conn, ids, call, &report)
	if err := errors.Join(err, s.print(e, report)); err != nil {
		return err
	}
	if len(report.Failed) > 0 {
		return errReported
	}
	return nil
}

// actIfGateway names the filter's creator if the token is a gateway's. Any other role must not.
func (f filter) actIfGateway(ctx context.Context, conn *grpc.ClientConn) context.Context {
	_, err := apiv1.NewListServiceClient(conn).ListArchives(ctx, &apiv1.ListArchivesRequest{Mid: f.MID, PageSize: 1})
	if client.Reason(err) == string(auth.ErrMIDRequired.Reason) {
		return client.ActingFor(ctx, f.MID)
	}
	return ctx
}

// matches returns the bvids that the filter picks, and a few lines that show the first of them.
func (f filter) matches(ctx context.Context, conn *grpc.ClientConn) (ids []string, preview string, err error) {
	for page, err := range pages(ctx, conn, f.request()) {
		if err != nil {
			return nil, "", err
		}
		for _, a := range page.GetArchives() {
			ids = append(ids, a.GetBvid())
			if len(ids) <= previewed {
				preview += fmt.Sprintf("%s  %s\n", a.GetBvid(), printable(a.GetTitle()))
			}
		}
	}
	if len(ids) > previewed {
		preview += fmt.Sprintf("and %d more\n", len(ids)-previewed)
	}
	return ids, preview, nil
}

func confirmBulk(e *env, preview, verb string, archives int) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		return fmt.Errorf("%d archives match, and nothing was changed; give --yes to go ahead, or --dry-run to see what would happen", archives)
	}
	fmt.Fprintf(e.stderr, "%s%s: %d archives. Go ahead? [y/N] ", preview, verb, archives)
	answers := make(chan string, 1)
	go func() { // A read of the terminal cannot be interrupted, so this may last until the process ends.
		var answer string
		_, _ = fmt.Scanln(&answer) // No answer is a no.
		answers <- strings.ToLower(answer)
	}()
	select {
	case answer := <-answers:
		if answer == "y" || answer == "yes" {
			return nil
		}
	case <-e.Done():
	}
	return errors.New("nothing was changed")
}

func (s selection) send(ctx context.Context, e *env, conn *grpc.ClientConn, ids []string, call bulkCall, report *bulkReport) error {
	bar := e.progress(int64(len(ids)), "changing")
	defer bar.Close()
	var tokens []string
	for waiting := range slices.Chunk(ids, api.MaxBulk) {
		// Each try is for the archives that an outage kept from the one before.
		_, err := rpc.Retrying(func(ctx context.Context, call bulkCall, _ ...grpc.CallOption) (*apiv1.BatchResults, error) {
			reply, err := call(ctx, conn, waiting)
			if err == nil {
				_ = bar.Add(len(waiting))
				waiting, err = report.add(reply.GetResults())
				_ = bar.Add(-len(waiting))
				tokens = append(tokens, reply.GetConsistencyToken())
			}
			return reply, err
		})(ctx, call)
		if err != nil {
			return err
		}
	}
	// The next command should find the list as this one left it. If the list is
	// slow or down, the changes stand all the same.
	for some := range slices.Chunk(tokens, api.MaxBulk) {
		_, _ = apiv1.NewListServiceClient(conn).ListArchives(ctx, &apiv1.ListArchivesRequest{Mid: s.MID, PageSize: 1, ConsistencyToken: some})
	}
	return nil
}

// add counts the final results, and returns the ids that met an outage, with its error.
func (r *bulkReport) add(results []*apiv1.BatchResult) (again []string, outage error) {
	for _, result := range results {
		switch err := status.ErrorProto(result.GetError()); {
		case status.Code(err) == codes.Unavailable:
			again, outage = append(again, result.GetId()), err
		case err != nil:
			r.Failed = append(r.Failed, bulkFailure{ID: result.GetId(), Reason: client.Reason(err), Cause: result.GetError().GetMessage()})
		case result.GetChanged():
			r.Changed++
		default:
			r.Unchanged++
		}
	}
	return again, outage
}

func (s selection) print(e *env, r bulkReport) error {
	if s.JSON {
		return e.printJSON(r)
	}
	for _, failure := range r.Failed {
		fmt.Fprintf(e.stderr, "%s: %s\n", failure.ID, printable(failure.Cause))
	}
	e.printf("%d matched: %d changed, %d unchanged, %d failed.\n", r.Matched, r.Changed, r.Unchanged, len(r.Failed))
	if r.DryRun {
		e.printf("This was a dry run: nothing was stored.\n")
	} else if left := r.Matched - r.Changed - r.Unchanged - len(r.Failed); left > 0 {
		e.printf("%d got no answer; run the command again for those.\n", left)
	}
	return nil
}
