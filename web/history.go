package web

import (
	"cmp"
	"net/http"
	"strconv"

	"google.golang.org/protobuf/types/known/fieldmaskpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
)

type historyPage struct {
	Archive *apiv1.Archive
	Events  []historyEvent
	Next    string
	Last    int64 // the version of the last event
}

type historyEvent struct {
	*apiv1.HistoryEvent
	Before int64 // the version that it changed, or zero
}

func (s *site) history(v *visit) error {
	a, err := s.archive(v, 0)
	if err != nil {
		return err
	}
	found, err := s.archives.ListHistory(v.ctx, &apiv1.ListHistoryRequest{Id: a.GetBvid(), PageToken: v.value("after")})
	if err != nil {
		return err
	}
	page := historyPage{Archive: a, Next: found.GetNextPageToken()}
	page.Last, _ = strconv.ParseInt(v.value("from"), 10, 64) // The first page has none.
	for _, event := range found.GetEvents() {
		page.Events = append(page.Events, historyEvent{HistoryEvent: event, Before: page.Last})
		page.Last = event.GetVersion()
	}
	return v.render(http.StatusOK, "history", page)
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
	page := versionPage{Archive: now, Then: then, Differs: len(v.compare(then, now)) > 0}
	if from != 0 {
		before, err := s.archive(v, from)
		if err != nil {
			return err
		}
		page.Changes = v.compare(before, then)
	}
	return v.render(http.StatusOK, "version", page)
}

// revert saves the content of an earlier version as an edit. Visibility and schedule stay as they are.
func (s *site) revert(v *visit) (*apiv1.ArchiveChange, error) {
	version, err := strconv.ParseInt(v.value("version"), 10, 64)
	if err != nil {
		return nil, errBadAddress
	}
	now, errNow := s.archive(v, 0)
	then, errThen := s.archive(v, version)
	if err := cmp.Or(errNow, errThen); err != nil {
		return nil, err
	}
	changes := content.Copy(new(apiv1.ArchiveChanges), then)
	var mask []string
	for _, field := range content.Fields {
		mask = append(mask, string(field.Name))
	}
	for _, p := range then.GetParts() {
		changes.Parts = append(changes.Parts, &apiv1.PartInput{Cid: p.GetCid(), Filename: p.GetFilename(), Title: new(p.GetTitle()), DurationSeconds: new(p.GetDurationSeconds())})
	}
	// An import may have had no parts, which an edit cannot bring back.
	if len(changes.GetParts()) > 0 {
		mask = append(mask, "parts")
	}
	forgetGoneParts(changes.GetParts(), now)
	return s.archives.EditArchive(v.ctx, &apiv1.EditArchiveRequest{
		Id: now.GetBvid(), RequestId: v.value("request_id"), Changes: changes, UpdateMask: &fieldmaskpb.FieldMask{Paths: mask}, ExpectedRevision: new(v.revision()),
	})
}

// pendingChanges compares a pending revision with the live one, if there are both.
func (s *site) pendingChanges(v *visit, a *apiv1.Archive) ([]change, error) {
	if a.GetLiveRevision() == 0 || a.GetLiveRevision() == a.GetRevision() {
		return nil, nil
	}
	live, err := s.archives.GetArchive(v.ctx, &apiv1.GetArchiveRequest{Id: a.GetBvid(), Version: a.GetVersion(), Live: true})
	if err != nil {
		return nil, err
	}
	return v.compare(live, a), nil
}
