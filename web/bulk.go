package web

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/api/client"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/retry"
)

const (
	// maxLeftTicked keeps the address short that names the videos which were refused.
	maxLeftTicked = 100
	// maxNamedFailures keeps a notice short.
	maxNamedFailures = 3
)

var (
	errNoTags     = refuse(http.StatusBadRequest, "Enter at least one tag.")
	errNoCategory = refuse(http.StatusBadRequest, "Choose a category from the list.")
)

// changeMany takes a form that was sent to its list's own address.
func (s *site) changeMany(v *visit) error {
	typed := selection{IDs: slices.Collect(maps.Keys(v.ticked())), Tags: v.r.PostForm.Get("tags"), Category: v.r.PostForm.Get("category")}
	action, err := s.bulkActionFor(v, typed)
	var outcome bulkOutcome
	if err == nil {
		outcome, err = s.applyToSelected(v, action)
	}
	if err != nil {
		v.Notice = notice{Text: v.explain(err), Failed: true}
		return s.showList(v, refusalOf(err).status, typed)
	}
	var sentences []string
	if outcome.changed > 0 {
		sentences = append(sentences, action.done(outcome.changed))
	} else {
		sentences = append(sentences, v.t("No video was changed."))
	}
	if outcome.unchanged > 0 {
		sentences = append(sentences, v.t("Already that way: %d.", outcome.unchanged))
	}
	if len(outcome.failed) == 0 {
		return v.finish(v.Here(), sentences...)
	}
	// A redirect follows a partial failure too, so that reloading the page does not repeat the action.
	sentences = append(append(sentences, v.t("Did not go through: %d.", len(outcome.failed))), outcome.reasons...)
	query := v.address.Query()
	query["ticked"] = outcome.failed[:min(len(outcome.failed), maxLeftTicked)]
	return v.redirectWith("/studio?"+query.Encode(), notice{Text: strings.Join(sentences, " "), Failed: true})
}

type bulkOutcome struct {
	changed, unchanged int
	failed             []string // ids
	reasons            []string // of the first few
}

// applyToSelected fails only if it has changed nothing.
func (s *site) applyToSelected(v *visit, action bulkAction) (outcome bulkOutcome, err error) {
	selected, err := s.selected(v)
	if err != nil {
		return outcome, err
	}
	ids := slices.Sorted(maps.Keys(selected))
	seen := make([]int64, len(ids))
	for i, id := range ids {
		seen[i] = selected[id]
	}
	for sent := 0; sent < len(ids); {
		end := min(sent+api.MaxBulk, len(ids))
		results, err := action.send(ids[sent:end], seen[sent:end], false)
		if client.Reason(err) == "RATE_LIMITED" && retry.Sleep(v.ctx, client.RetryAfter(err)) == nil {
			continue
		}
		if err != nil && sent == 0 {
			return outcome, err
		} else if err != nil {
			outcome.failed, outcome.reasons = append(outcome.failed, ids[sent:]...), append(outcome.reasons, v.explain(err))
			break
		}
		sent = end
		v.remember(results.GetConsistencyToken())
		settled := action.alreadyMade(v, results)
		for _, result := range results.GetResults() {
			outcome.add(v, cmp.Or(settled[result.GetId()], result))
		}
	}
	return outcome, nil
}

func (o *bulkOutcome) add(v *visit, result *apiv1.BatchResult) {
	switch err := status.ErrorProto(result.GetError()); {
	case err != nil:
		o.failed = append(o.failed, result.GetId())
		if len(o.reasons) < maxNamedFailures {
			o.reasons = append(o.reasons, v.t("%s: %s", result.GetId(), v.explain(err)))
		}
	case result.GetChanged():
		o.changed++
	default:
		o.unchanged++
	}
}

// bulkAction is a change to many videos. Each sets a value, and so needs no request id: it is harmless if it is made twice.
type bulkAction struct {
	// send refuses a video that is not at its version, unless the action can undo nobody's work.
	send func(ids []string, seen []int64, dryRun bool) (*apiv1.BatchResults, error)
	done func(changed int) string
}

// alreadyMade finds, among the videos that were refused as stale, those that are as the action would leave them.
// An earlier sending of the same form may be what changed them. If that cannot be found out, they stay refused.
func (a bulkAction) alreadyMade(v *visit, results *apiv1.BatchResults) map[string]*apiv1.BatchResult {
	var stale []string
	for _, result := range results.GetResults() {
		if client.Reason(status.ErrorProto(result.GetError())) == "STALE_VERSION" {
			stale = append(stale, result.GetId())
		}
	}
	if len(stale) == 0 {
		return nil
	}
	tried, err := a.send(stale, nil, true)
	for client.Reason(err) == "RATE_LIMITED" && retry.Sleep(v.ctx, client.RetryAfter(err)) == nil {
		tried, err = a.send(stale, nil, true)
	}
	made := map[string]*apiv1.BatchResult{}
	for _, result := range tried.GetResults() {
		if result.GetError() == nil && !result.GetChanged() {
			made[result.GetId()] = result
		}
	}
	return made
}

func (s *site) bulkActionFor(v *visit, typed selection) (bulkAction, error) {
	edit := new(apiv1.BatchEditArchivesRequest)
	action := bulkAction{
		send: func(ids []string, seen []int64, dryRun bool) (*apiv1.BatchResults, error) {
			req := proto.CloneOf(edit)
			req.Ids, req.DryRun = ids, dryRun
			// Tags are merged with those that a video has, and hiding it is safe whatever has happened.
			if edit.GetChanges() != nil && edit.GetChanges().GetVisibility() != apiv1.Visibility_VISIBILITY_PRIVATE {
				req.ExpectedVersions = seen
			}
			return s.bulk.BatchEditArchives(v.ctx, req)
		},
		done: func(n int) string { return v.t("Updated, and sent to review: %d.", n) },
	}
	if v.setting("tab") == "draft" {
		action.done = func(n int) string { return v.t("Updated: %d.", n) }
	}
	switch name := v.r.PostForm.Get("action"); name {
	case "delete":
		action.done = func(n int) string { return v.t("Moved to the trash: %d.", n) }
		action.send = func(ids []string, seen []int64, dryRun bool) (*apiv1.BatchResults, error) {
			return s.bulk.BatchDeleteArchives(v.ctx, &apiv1.BatchDeleteArchivesRequest{Ids: ids, ExpectedVersions: seen, DryRun: dryRun})
		}
	case "restore":
		action.done = func(n int) string { return v.t("Restored: %d.", n) }
		action.send = func(ids []string, seen []int64, dryRun bool) (*apiv1.BatchResults, error) {
			return s.bulk.BatchRestoreArchives(v.ctx, &apiv1.BatchRestoreArchivesRequest{Ids: ids, ExpectedVersions: seen, DryRun: dryRun})
		}
	case "public":
		action.done = func(n int) string {
			return v.t("Set to public: %d. Any that is unapproved or scheduled still waits.", n)
		}
		edit.Changes = &apiv1.ArchiveChanges{Visibility: apiv1.Visibility_VISIBILITY_PUBLIC}
	case "private":
		action.done = func(n int) string { return v.t("Made private: %d.", n) }
		edit.Changes = &apiv1.ArchiveChanges{Visibility: apiv1.Visibility_VISIBILITY_PRIVATE}
	case "add_tags", "remove_tags":
		tags := typedTags(typed.Tags)
		if len(tags) == 0 {
			return action, errNoTags
		}
		if name == "add_tags" {
			edit.AddTags = tags
		} else {
			edit.RemoveTags = tags
		}
	case "category":
		category, ok := parseCategory(typed.Category)
		if typed.Category == "" && len(v.categories()) > 0 {
			return action, errNoCategory
		} else if !ok || narrow(typed.Category) == "" {
			return action, errBadCategory
		}
		edit.Changes, edit.UpdateMask = &apiv1.ArchiveChanges{CategoryId: category}, &fieldmaskpb.FieldMask{Paths: []string{"category_id"}}
	default:
		return action, errBadAddress
	}
	return action, nil
}
