package web

import (
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// maxNamedFailures keeps a notice short. Failed videos that it does not name still have their rows ticked.
const maxNamedFailures = 3

// selection is a bulk action as it was typed.
type selection struct {
	IDs            []string
	Tags, Category string
}

// Has reports whether a row was ticked.
func (s selection) Has(id string) bool { return slices.Contains(s.IDs, id) }

// changeMany takes a form that was sent to its list's own address.
func (s *site) changeMany(v *visit) error {
	typed := selection{IDs: v.r.PostForm["id"], Tags: v.r.PostForm.Get("tags"), Category: v.r.PostForm.Get("category")}
	action := v.r.PostForm.Get("action")
	showAgain := func(status int, text string) error {
		v.Notice, v.r.Form = notice{Text: text, Failed: true}, v.r.URL.Query() // The posted category must not be taken for the list's filter.
		return s.showList(v, status, typed)
	}
	results, err := s.callBulk(v, action, typed)
	if err != nil {
		return showAgain(refusalOf(err).status, v.explain(err))
	}
	v.remember(results.GetConsistencyToken())

	var failures []string
	typed.IDs = nil
	for _, result := range results.GetResults() {
		if err := status.ErrorProto(result.GetError()); err != nil {
			typed.IDs, failures = append(typed.IDs, result.GetId()), append(failures, v.t("%s: %s", result.GetId(), v.explain(err)))
		}
	}
	switch done := len(results.GetResults()) - len(failures); {
	case len(failures) > 0:
		named := strings.Join(failures[:min(len(failures), maxNamedFailures)], " ")
		return showAgain(http.StatusOK, v.t("Done: %d. Left as they were: %d. %s", done, len(failures), named))
	case action == "delete":
		return v.finish(v.Here(), notice{Text: v.t("Moved to the trash: %d.", done)})
	case action == "restore":
		return v.finish(v.Here(), notice{Text: v.t("Restored: %d.", done)})
	default:
		return v.finish(v.Here(), notice{Text: v.t("Updated: %d.", done)})
	}
}

func (s *site) callBulk(v *visit, action string, typed selection) (*apiv1.BatchResults, error) {
	ids := typed.IDs
	if len(ids) == 0 {
		return nil, refuse(http.StatusBadRequest, "Select at least one video first.")
	}
	// Each of these calls is harmless if it is made twice, so none needs a request id.
	edit := &apiv1.BatchEditArchivesRequest{Ids: ids}
	switch action {
	case "delete":
		return s.bulk.BatchDeleteArchives(v.ctx, &apiv1.BatchDeleteArchivesRequest{Ids: ids})
	case "restore":
		return s.bulk.BatchRestoreArchives(v.ctx, &apiv1.BatchRestoreArchivesRequest{Ids: ids})
	case "public":
		edit.Changes = &apiv1.ArchiveChanges{Visibility: apiv1.Visibility_VISIBILITY_PUBLIC}
	case "private":
		edit.Changes = &apiv1.ArchiveChanges{Visibility: apiv1.Visibility_VISIBILITY_PRIVATE}
	case "add_tags":
		edit.AddTags = splitTags(typed.Tags)
	case "remove_tags":
		edit.RemoveTags = splitTags(typed.Tags)
	case "category":
		category, ok := parseCategory(typed.Category)
		if !ok || typed.Category == "" {
			return nil, errBadCategory
		}
		edit.Changes, edit.UpdateMask = &apiv1.ArchiveChanges{CategoryId: category}, &fieldmaskpb.FieldMask{Paths: []string{"category_id"}}
	default:
		return nil, errBadAddress
	}
	if edit.GetChanges() == nil && len(edit.GetAddTags())+len(edit.GetRemoveTags()) == 0 {
		return nil, errNoTags
	}
	return s.bulk.BatchEditArchives(v.ctx, edit)
}
