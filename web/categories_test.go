package web_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestCategories(t *testing.T) {
	t.Parallel()
	s := start(t)
	owner, staff, id := s.signIn(creator(1)), s.signIn(reviewer), s.submit(1, "First")
	s.edit(1, id, &apiv1.ArchiveChanges{CategoryId: 99})
	s.judge(id, approve, "")
	owner.get(editPath(id)).is(http.StatusOK, `<input id="category_id" name="category_id" value="99"`)
	owner.get("/categories").is(http.StatusForbidden)
	owner.post("/categories", owner.get("/studio/new").fields("action", "add", "id", "1", "name", "Mine")).is(http.StatusForbidden)

	add := func(id, name string) page {
		return staff.post("/categories", staff.get("/categories").fields("action", "add", "id", id, "name", name))
	}
	add("7", "<Music>").is(http.StatusOK, "was added")
	add("7", "Games").is(http.StatusConflict, "has that number", `value="Games"`)
	add("x", "Games").is(http.StatusBadRequest, "whole number")
	add("8", " ").is(http.StatusBadRequest, "Name: Fill this in.")

	// A category from before the list survives a save.
	editor := owner.open(editPath(id))
	editor.is(http.StatusOK, `<option value="7"><Music>`, "99 (not on the list)").lacks("<Music>")
	editor.fill("title", "Second").press("id", "save").is(http.StatusOK, "were saved", `<select name="category"><option value="">Any</option><option value="7">`, "Choose one")
	testenv.Equal(t, "category", s.archive(id).GetCategoryId(), 99)
	owner.post(editPath(id), owner.get(editPath(id)).fields("category_id", "8")).is(http.StatusBadRequest, "Choose a category from the list.")
	bulk := owner.get("/studio").fields("action", "category", "category", "7", "id", fmt.Sprint(id, "@", s.archive(id).GetVersion()))
	owner.post("/studio", bulk).is(http.StatusOK, "sent to review: 1.")
	staff.get("/review/"+id).is(http.StatusOK, "<del>99</del>", "<ins><Music></ins>", "<dd><Music></dd>")

	staff.open("/categories").press("id", "rename-7").is(http.StatusOK, "nothing to save").lacks("was renamed")
	stale := staff.open("/categories")
	staff.open("/categories").fill("name", "Songs").press("id", "rename-7").is(http.StatusOK, "was renamed")
	stale.fill("name", "Tunes").press("id", "rename-7").is(http.StatusConflict, "a colleague has renamed", "You had typed: Tunes")
	s.judge(id, approve, "")
	s.visitor().awaitPage("/video/"+id, http.StatusOK, "<span>Songs</span>")
	staff.open("/categories").press("id", "remove-7").is(http.StatusOK, "no list yet")
}

func TestOperationsCountsCreatorsAndLengths(t *testing.T) {
	t.Parallel()
	s := start(t)
	s.submit(1, "One")
	s.submit(1, "Two")
	id := s.submit(2, "Long")
	s.edit(2, id, &apiv1.ArchiveChanges{Parts: []*apiv1.PartInput{{Filename: "a.mp4", DurationSeconds: new(int32(100_000))}}})
	s.judge(id, approve, "")
	staff := s.signIn(reviewer)
	staff.awaitPage("/operations", http.StatusOK, `id="creators">2<`)
	testenv.Eventually(t, func() error {
		if text := staff.open("/operations").text("lengths"); !strings.Contains(text, "Unknown 0") || !strings.Contains(text, "or more 1") {
			return fmt.Errorf("the lengths are %q", text)
		}
		return nil
	})
}
