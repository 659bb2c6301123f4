package archive_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/gaojian/gaojian/command/archive"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/internal/fault"
)

func badFields(err error) (names []string) {
	if err != nil {
		for _, field := range fault.From(err).Fields {
			names = append(names, field.Name)
		}
	}
	return names
}

func TestLimitsCountCharacters(t *testing.T) {
	text := func(n int) string { return strings.Repeat("稿", n) }
	for field, tt := range map[string]struct {
		limit int
		set   func(*archive.Input, int)
	}{
		"title":             {200, func(d *archive.Input, n int) { d.Content.Title = text(n) }},
		"description":       {10_000, func(d *archive.Input, n int) { d.Content.Description = text(n) }},
		"tags":              {100, func(d *archive.Input, n int) { d.Content.Tags = slices.Repeat([]string{"t"}, n) }},
		"tags[0]":           {100, func(d *archive.Input, n int) { d.Content.Tags = []string{text(n)} }},
		"source":            {2000, func(d *archive.Input, n int) { d.Content.Source = text(n) }},
		"parts":             {1000, func(d *archive.Input, n int) { d.Parts = slices.Repeat(d.Parts, n) }},
		"parts[0].filename": {500, func(d *archive.Input, n int) { d.Parts[0].Filename = text(n) }},
		"parts[0].title":    {200, func(d *archive.Input, n int) { d.Parts[0].Title = new(text(n)) }},
	} {
		for size, want := range map[int][]string{tt.limit: nil, tt.limit + 1: {field}} {
			cmd := submit("one")
			tt.set(&cmd.Input, size)
			same(t, field+": bad fields", badFields(cmd.Validate()), want)
		}
	}
}

func TestEveryBadFieldIsNamed(t *testing.T) {
	cmd := archive.Submit{Input: archive.Input{
		Content: &storedpb.Content{Title: " \u3000", Description: "a\x00b", Tags: []string{"fine", ""}, CategoryId: -1, CoverUrl: "javascript:alert(1)", Copyright: 9, Source: "\xff"}, Parts: []archive.PartInput{{CID: 5, Duration: new(int32(-1))}}, Visibility: 9, PublishAt: -1,
	}}
	same(t, "bad fields", badFields(cmd.Validate()), []string{
		"mid", "title", "description", "tags[1]", "category_id", "cover_url", "copyright", "source",
		"parts[0].cid", "parts[0].filename", "parts[0].duration_seconds", "visibility", "publish_at",
	})
}

func TestAnEditIsCheckedByItsMask(t *testing.T) {
	same(t, "an unmasked title", badFields(edit(archive.FieldTags, archive.Input{}).Validate()), nil)
	same(t, "an empty mask", badFields(archive.Edit{}.Validate()), []string{"update_mask"})
	same(t, "a read-only field", badFields(edit("state", archive.Input{}).Validate()), []string{"state"})
	same(t, "a cleared visibility", badFields(show(0).Validate()), []string{"visibility"})
	twice := edit(archive.FieldParts, archive.Input{Parts: []archive.PartInput{{CID: 1}, {CID: 1}}})
	same(t, "a part given twice", badFields(twice.Validate()), []string{"parts[1].cid"})
}
