package main

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"time"

	"github.com/alecthomas/kong"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
)

// fields is the flags for what a creator sets. One that is not given is nil.
// Each of content.Fields has one, which its content tag names.
type fields struct {
	Title       *string  `content:"title" help:"The title."`
	Description *string  `content:"description" help:"The description."`
	Tags        []string `content:"tags" name:"tag" sep:"none" help:"A tag. May repeat; an empty one clears them."`
	Category    *int32   `content:"category_id" name:"category-id" help:"The category."`
	CoverURL    *string  `content:"cover_url" name:"cover-url" help:"The cover's URL."`
	Copyright   *string  `content:"copyright" enum:"original,repost" help:"original or repost."`
	Source      *string  `content:"source" help:"Where a repost comes from."`
	Language    *string  `content:"language" help:"The language, as a BCP 47 tag such as en or zh-Hans; empty for none."`
	Visibility  *string  `enum:"public,private" help:"public or private."`
	PublishAt   *string  `placeholder:"TIME" help:"Open no sooner than this RFC 3339 time; empty for no schedule."`
}

// changes returns the fields that were given, and their names.
func (f fields) changes(parts []*apiv1.PartInput) (*apiv1.ArchiveChanges, *fieldmaskpb.FieldMask, error) {
	c, mask := new(apiv1.ArchiveChanges), new(fieldmaskpb.FieldMask)
	given := func(name string, set bool) bool {
		if set {
			mask.Paths = append(mask.Paths, name)
		}
		return set
	}
	values := content.Of(c)
	for member, flag := range reflect.ValueOf(f).Fields() {
		field := content.Named(member.Tag.Get("content"))
		if field == nil || !given(string(field.Name), !flag.IsNil()) {
			continue
		}
		switch value := flag.Interface().(type) {
		case []string:
			if strings.Join(value, "") != "" {
				values.SetTags(field, value)
			}
		case *int32:
			values.SetNumber(field, *value)
		case *string:
			if field.IsText() {
				values.SetText(field, *value)
			} else { // The flag's enum tag has refused any other word.
				choice := field.Choices.ByName(protoreflect.Name(strings.ToUpper(string(field.Name) + "_" + *value)))
				values.SetNumber(field, int32(choice.Number()))
			}
		}
	}
	if given("visibility", f.Visibility != nil) {
		c.Visibility = enumOf[apiv1.Visibility](apiv1.Visibility_value, "VISIBILITY_", *f.Visibility)
	}
	if given("publish_at", f.PublishAt != nil) && *f.PublishAt != "" {
		at, err := time.Parse(time.RFC3339, *f.PublishAt)
		if err != nil {
			return nil, nil, errors.New("--publish-at must be a time with its zone, such as 2030-01-02T20:00:00+08:00")
		}
		c.PublishAt = timestamppb.New(at)
	}
	if given("parts", parts != nil) {
		c.Parts = parts
	}
	return c, mask, nil
}

// enumOf returns the value that a flag's word names, or zero for none.
func enumOf[Enum ~int32](values map[string]int32, prefix, word string) Enum {
	return Enum(values[prefix+strings.ToUpper(strings.ReplaceAll(word, "-", "_"))])
}

type submitCmd struct {
	mutation
	fields
	partFlags
	MID   int64 `name:"mid" help:"The creator, unless --token is a creator's."`
	Draft bool  `help:"Keep it as a draft, until archive submit-draft."`
}

func (c *submitCmd) Run(e *env, line *kong.Context) error {
	if c.MID == 0 && c.Token == "" {
		return errors.New("say whose archive it is with --mid")
	}
	if c.Title == nil && len(c.Files) > 0 {
		c.Title = new(titleOf(c.Files[0]))
	}
	f, _, files, err := c.changesWithFiles(c.fields, line)
	if err != nil {
		return err
	}
	return c.withUploads(e, c.MID, files, func() error {
		return mutate(e, c.mutation, c.MID, apiv1.ArchiveServiceClient.SubmitArchive, content.Copy(&apiv1.SubmitArchiveRequest{
			RequestId: c.requestID(), Parts: f.GetParts(), Visibility: f.GetVisibility(), PublishAt: f.GetPublishAt(), Draft: c.Draft,
		}, f))
	})
}

// titleOf returns a file's name without its extension, cut to the length of a title.
func titleOf(path string) string {
	name := filepath.Base(path)
	return fmt.Sprintf("%.*s", content.MaxTitle, cmp.Or(strings.TrimSpace(strings.TrimSuffix(name, filepath.Ext(name))), name))
}

type editCmd struct {
	target
	fields
	partFlags
	MID              int64  `name:"mid" help:"Act for this creator, as a gateway. A gateway's --token needs it."`
	ExpectedRevision *int32 `help:"Refuse the edit unless this is the archive's revision."`
}

func (c *editCmd) Run(e *env, line *kong.Context) error {
	changes, mask, files, err := c.changesWithFiles(c.fields, line)
	owner := c.MID
	if err == nil && len(files) > 0 {
		owner, err = c.ownerOf(e, c.MID)
	}
	if err != nil {
		return err
	}
	return c.withUploads(e, owner, files, func() error {
		return mutate(e, c.mutation, c.MID, apiv1.ArchiveServiceClient.EditArchive,
			&apiv1.EditArchiveRequest{Id: c.ID, RequestId: c.requestID(), Changes: changes, UpdateMask: mask, ExpectedRevision: c.ExpectedRevision})
	})
}
