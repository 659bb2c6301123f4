package web

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
)

type historyPage struct {
	page[historyEvent]
	Archive *apiv1.Archive
}

type historyEvent struct {
	*apiv1.HistoryEvent
	Before int64 // the version that it changed, or zero
}

// Name returns the label of what happened.
func (e historyEvent) Name() string {
	switch {
	case e.GetType() == "edited" && len(e.GetChangedFields()) == 0:
		return "resubmitted"
	case e.GetType() != "progressed":
		return e.GetType()
	case e.GetState() == apiv1.State_STATE_FAILED || e.GetReason() != "": // A lock or the trash hides the state, but only a failure has a reason.
		return "step_failed"
	case e.GetState() == apiv1.State_STATE_IN_REVIEW:
		return "ready_for_review"
	case e.GetState() == apiv1.State_STATE_OPEN || e.GetState() == apiv1.State_STATE_SCHEDULED:
		return "production_finished"
	default:
		return e.GetType()
	}
}

func (s *site) history(v *visit) error {
	a, err := s.archive(v, 0)
	if err != nil {
		return err
	}
	p := historyPage{Archive: a}
	p.page, err = readPage(v, longPage, func(ask pageAsk) (reply pageReply[historyEvent], err error) {
		found, err := s.archives.ListHistory(v.ctx, &apiv1.ListHistoryRequest{Id: a.GetBvid(), PageSize: ask.size, PageToken: ask.token, Skip: ask.skip, WithTotal: ask.token == ""})
		for _, event := range found.GetEvents() {
			reply.rows = append(reply.rows, historyEvent{HistoryEvent: event})
		}
		reply.next, reply.total = found.GetNextPageToken(), found.GetTotalSize()
		return reply, err
	})
	if err != nil {
		return err
	}
	var before int64
	if p.Pager.First > 1 { // Versions have gaps, so the one before the page must be looked up.
		earlier, err := s.archives.ListHistory(v.ctx, &apiv1.ListHistoryRequest{Id: a.GetBvid(), PageSize: 1, Skip: int32(p.Pager.First - 2)})
		if err != nil {
			return err
		}
		for _, event := range earlier.GetEvents() {
			before = event.GetVersion()
		}
	}
	for i, event := range p.Rows {
		p.Rows[i].Before, before = before, event.GetVersion()
	}
	return v.render(http.StatusOK, "history", p)
}

type versionPage struct {
	Archive, Then *apiv1.Archive
	Changes       []change // that made it
	Differs       bool     // from the present content
}

func (s *site) version(v *visit) error {
	version, badVersion := strconv.ParseInt(v.r.PathValue("version"), 10, 64)
	from, badFrom := strconv.ParseInt(cmp.Or(v.value("from"), "0"), 10, 64)
	if cmp.Or(badVersion, badFrom) != nil {
		return errNoPage
	}
	now, errNow := s.archive(v, 0)
	then, errThen := s.archive(v, version)
	if err := cmp.Or(errNow, errThen); err != nil {
		return err
	}
	p := versionPage{Archive: now, Then: then, Differs: len(v.compare(then, now)) > 0}
	if from != 0 {
		before, err := s.archive(v, from)
		if err != nil {
			return err
		}
		p.Changes = v.compareAll(before, then)
	}
	return v.render(http.StatusOK, "version", p)
}

// revert saves the content of an earlier version as an edit. Visibility and schedule stay as they are.
func (s *site) revert(v *visit, expected *int64) (*apiv1.ArchiveChange, error) {
	version, err := strconv.ParseInt(v.value("to"), 10, 64)
	if err != nil {
		return nil, errBadAddress
	}
	now, errNow := s.archive(v, 0)
	then, errThen := s.archive(v, version)
	if err := cmp.Or(errNow, errThen); err != nil {
		return nil, err
	}
	changes := content.Copy(new(apiv1.ArchiveChanges), asGiven(then))
	var mask []string
	for _, field := range content.Fields {
		mask = append(mask, string(field.Name))
	}
	for _, p := range then.GetParts() {
		part := &apiv1.PartInput{Filename: p.GetFilename(), Title: new(p.GetTitle()), DurationSeconds: new(p.GetDurationSeconds())}
		// One that has been removed since comes back as a new part.
		if slices.ContainsFunc(now.GetParts(), func(present *apiv1.Part) bool { return present.GetCid() == p.GetCid() }) {
			part.Cid = p.GetCid()
		}
		changes.Parts = append(changes.Parts, part)
	}
	// An import may have had no parts, which an edit cannot bring back.
	if len(changes.GetParts()) > 0 {
		mask = append(mask, "parts")
	}
	return s.archives.EditArchive(v.ctx, &apiv1.EditArchiveRequest{
		Id: now.GetBvid(), RequestId: v.value("request_id"), Changes: changes, UpdateMask: &fieldmaskpb.FieldMask{Paths: mask}, ExpectedVersion: expected,
	})
}

// pending compares an archive with its live revision, if that is an earlier one, and makes its player.
func (s *site) pending(v *visit, a *apiv1.Archive) ([]change, player, error) {
	if a.GetLiveRevision() == 0 || a.GetLiveRevision() == a.GetRevision() {
		return nil, v.ownPlayer(a, nil), nil
	}
	live, err := s.archives.GetArchive(v.ctx, &apiv1.GetArchiveRequest{Id: a.GetBvid(), Version: a.GetVersion(), Live: true})
	if err != nil {
		return nil, player{}, err
	}
	return v.compare(live, a), v.ownPlayer(a, live), nil
}
