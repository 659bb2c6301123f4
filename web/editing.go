package web

import (
	"cmp"
	"slices"
	"strings"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// editing is an edit form that was sent, and what it began from.
type editing struct {
	shown       *apiv1.Archive
	base, typed form
}

// sentEdit reads an edit form, as a page that can show it again.
func (v *visit) sentEdit() (editPage, error) {
	typed, err := v.typed()
	if err != nil || v.shownVersion() == 0 {
		return editPage{}, errBadAddress
	}
	unread := &apiv1.Archive{Bvid: v.r.PathValue("id"), Title: typed.Fields["title"]} // in case the archive cannot be read
	if v.value("intent") != "" {
		unread.State = apiv1.State_STATE_DRAFT
	}
	return editPage{Form: typed, Archive: unread, RequestID: v.value("request_id"), Version: v.shownVersion(), Touched: v.value("publishing_touched")}, nil
}

func (s *site) beginEdit(v *visit, page editPage) (editing, error) {
	shown, err := s.archive(v, page.Version)
	if err != nil {
		return editing{}, err
	}
	base, typed := formOf(shown, v.Zone), page.Form
	typed.Publishing = typed.Publishing.meant(base.Publishing)
	switch {
	case page.Touched == "false": // The choice is the script's, and not the person's.
		typed.Publishing = base.Publishing
	case page.Touched == "true" && typed.Publishing == base.Publishing: // It was chosen anew, and so counts as a change.
		base.Publishing = publishing{}
	}
	if isDraft(shown) {
		typed = typed.withoutBlankPart()
		typed.Parts = withSavedCIDs(typed.Parts, base.Parts)
	}
	return editing{shown: shown, base: base, typed: typed}, nil
}

// withSavedCIDs finds, by their files, the parts that have been saved since their rows were added to a draft's form.
func withSavedCIDs(typed, saved []partForm) []partForm {
	named := partsByCID(typed)
	unnamed := slices.DeleteFunc(slices.Clone(saved), func(part partForm) bool { return named[part.CID].CID != "" })
	typed = slices.Clone(typed)
	for i, part := range typed {
		at := slices.IndexFunc(unnamed, func(other partForm) bool { return other.Filename == strings.TrimSpace(part.Filename) })
		if part.CID == "" && at >= 0 {
			typed[i].CID = unnamed[at].CID
			unnamed = slices.Delete(unnamed, at, at+1)
		}
	}
	return typed
}

// mergeWith returns the form merged with the archive as it is now. Its Errors are the conflicts.
func (v *visit) mergeWith(e editing, now *apiv1.Archive) form {
	theirs := formOf(now, v.Zone)
	merged, conflicts := merge(withMeasured(e.base, now), withMeasured(e.typed, now), theirs)
	v.markConflicts(merged, theirs, conflicts)
	if merged.Publishing.Choice == publishLater && v.Watchable(now) && !v.Watchable(e.shown) {
		merged.Errors["publish_at"] = v.t("The video has been published meanwhile, so a schedule would hold back only your edit. Choose Private to hide it.")
	}
	return merged
}

// withMeasured puts in a form the lengths that workers have measured. They are nobody's edit, and so conflict with none.
func withMeasured(f form, a *apiv1.Archive) form {
	lengths := measuredLengths(a)
	f.Parts = slices.Clone(f.Parts)
	for i, part := range f.Parts {
		f.Parts[i].Duration = cmp.Or(lengths[part.Filename], part.Duration)
	}
	return f
}

// measuredLengths has, by its name, the length of each file that a worker has measured.
func measuredLengths(a *apiv1.Archive) map[string]string {
	lengths := map[string]string{}
	for _, part := range a.GetParts() {
		if part.GetDurationMeasured() {
			lengths[asLine.Replace(part.GetFilename())] = clock(part.GetDurationSeconds())
		}
	}
	return lengths
}

// markConflicts tells, beside each box of a merged form, what the other side did to it.
func (v *visit) markConflicts(merged, theirs form, conflicts []conflict) {
	for _, c := range conflicts {
		var note string
		switch {
		case c.clash == bothReordered:
			note = v.t("The order was also changed elsewhere. This is yours.")
		case c.clash == changedAndRemoved:
			note = v.t("This part was removed elsewhere. Saving adds it again.")
		case c.clash == removedAndChanged:
			note = v.t("You removed this part, but it was changed elsewhere. Remove it again if you still mean to.")
		case c.box == "publish_at":
			note = v.t("Saved elsewhere: %s", v.spellPublishing(theirs.Publishing))
		case c.box == "copyright":
			note = v.t("Saved elsewhere: %s", v.label(c.theirs))
		case c.box == "category_id" && c.theirs != "":
			note = v.t("Saved elsewhere: %s", v.spellCategory(c.theirs))
		default:
			note = v.t("Saved elsewhere: %s", cmp.Or(c.theirs, v.t("Empty")))
		}
		merged.Errors[c.box] = note
	}
}
