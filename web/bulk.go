package web

import (
	"strings"

	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// maxNamedFailures keeps a notice within a cookie.
const maxNamedFailures = 3

func (s *site) changeMany(v *visit) error {
	back := v.value("back")
	if len(v.r.PostForm["id"]) == 0 {
		return v.finish(back, notice{Text: v.t("Select at least one video first."), Failed: true})
	}
	results, err := s.callBulk(v)
	if err != nil {
		return v.finish(back, notice{Text: v.explain(err), Failed: true})
	}
	v.remember(results.GetConsistencyToken())

	var failures []string
	for _, result := range results.GetResults() {
		if err := status.ErrorProto(result.GetError()); err != nil {
			failures = append(failures, v.t("%s: %s", result.GetId(), v.explain(err)))
		}
	}
	done := len(results.GetResults()) - len(failures)
	if len(failures) > 0 {
		named := strings.Join(failures[:min(len(failures), maxNamedFailures)], " ")
		return v.finish(back, notice{Text: v.t("Done: %d. Left as they were: %d. %s", done, len(failures), named), Failed: true})
	}
	switch v.value("action") {
	case "delete":
		return v.finish(back, notice{Text: v.t("Moved to the trash: %d.", done)})
	case "restore":
		return v.finish(back, notice{Text: v.t("Restored: %d.", done)})
	default:
		return v.finish(back, notice{Text: v.t("Updated: %d.", done)})
	}
}

func (s *site) callBulk(v *visit) (*apiv1.BatchResults, error) {
	ids := v.r.PostForm["id"]
	// Each of these is harmless twice, so they need no request id.
	edit := &apiv1.BatchEditArchivesRequest{Ids: ids}
	switch action := v.value("action"); action {
	case "delete":
		return s.bulk.BatchDeleteArchives(v.ctx, &apiv1.BatchDeleteArchivesRequest{Ids: ids})
	case "restore":
		return s.bulk.BatchRestoreArchives(v.ctx, &apiv1.BatchRestoreArchivesRequest{Ids: ids})
	case "public":
		edit.Changes = &apiv1.ArchiveChanges{Visibility: apiv1.Visibility_VISIBILITY_PUBLIC}
	case "private":
		edit.Changes = &apiv1.ArchiveChanges{Visibility: apiv1.Visibility_VISIBILITY_PRIVATE}
	case "add_tags":
		edit.AddTags = splitTags(v.value("tags"))
	case "remove_tags":
		edit.RemoveTags = splitTags(v.value("tags"))
	case "category":
		category, ok := parseCategory(v.value("category"))
		if !ok || v.value("category") == "" {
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
