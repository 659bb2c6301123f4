package archive

import (
	"fmt"
	"slices"

	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/internal/fault"
)

// BulkEdit is an Edit that suits many archives. It has no parts, and can change
// tags relative to those that each archive has when it is decided.
type BulkEdit struct {
	Edit
	AddTags, RemoveTags []string
}

func (c BulkEdit) retags() bool { return len(c.AddTags)+len(c.RemoveTags) > 0 }

// Validate implements Command.
func (c BulkEdit) Validate() error {
	if slices.Contains(c.Mask, FieldParts) {
		return fault.BadField("parts", "belong to one archive; edit that one alone")
	}
	var bad fault.Fields
	if len(c.Mask) > 0 || !c.retags() {
		if err := c.ValidateSubmitted(); err != nil {
			bad = fault.From(err).Fields
		}
	}
	if c.retags() && slices.Contains(c.Mask, FieldTags) {
		bad.Add("tags", "replaces all tags, so it cannot go with add_tags or remove_tags")
	}
	if len(c.AddTags) > content.MaxTags || len(c.RemoveTags) > content.MaxTags {
		bad.Add("add_tags", "and remove_tags may each have at most %d tags", content.MaxTags)
		return bad.Err()
	}
	for i, tag := range c.AddTags {
		checkRequired(&bad, fmt.Sprintf("add_tags[%d]", i), tag, content.MaxTag)
	}
	for i, tag := range c.RemoveTags {
		name := fmt.Sprintf("remove_tags[%d]", i)
		checkRequired(&bad, name, tag, content.MaxTag)
		if slices.Contains(c.AddTags, tag) {
			bad.Add(name, "is in add_tags too")
		}
	}
	return bad.Err()
}

func (c BulkEdit) decide(d *Decision) error {
	edit := c.Edit
	if c.retags() {
		edit.Mask = append(slices.Clip(c.Mask), FieldTags)
		tags := slices.DeleteFunc(slices.Clone(d.Content.GetTags()), func(tag string) bool { return slices.Contains(c.RemoveTags, tag) })
		for _, tag := range c.AddTags {
			if !slices.Contains(tags, tag) {
				tags = append(tags, tag)
			}
		}
		if len(tags) > content.MaxTags {
			return fault.New(fault.Precondition, "TOO_MANY_TAGS",
				"the archive would have %d tags, and the most is %d; remove some first", len(tags), content.MaxTags)
		}
		edit.Content = storedpb.ShallowClone(c.Content)
		edit.Content.Tags = tags
	}
	return edit.decide(d)
}
