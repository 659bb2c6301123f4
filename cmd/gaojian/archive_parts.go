package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/alecthomas/kong"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// partFlags is apart from fields because only one archive can have those parts and files.
type partFlags struct {
	Files     []string `name:"file" sep:"none" placeholder:"PATH" help:"A video to upload as a part, in order. May repeat. A submit's title is by default the first one's name. In an edit, cid:N=PATH gives a part another file."`
	Parts     []string `name:"part" sep:"none" placeholder:"FILENAME" help:"A part whose file is stored already, in order. May repeat. In an edit, cid:N keeps a part and cid:N=FILENAME gives it another file."`
	CoverFile string   `placeholder:"PATH" help:"An image to upload as the cover."`
}

// changesWithFiles is fields.changes with the parts and the cover. The changes are whole once the files have been uploaded.
func (p partFlags) changesWithFiles(f fields, line *kong.Context) (*apiv1.ArchiveChanges, *fieldmaskpb.FieldMask, []localFile, error) {
	parts, files, err := p.parts(line)
	if err != nil {
		return nil, nil, nil, err
	}
	if p.CoverFile != "" {
		if f.CoverURL != nil {
			return nil, nil, nil, errors.New("give --cover-file or --cover-url, not both")
		}
		f.CoverURL = new("")
	}
	changes, mask, err := f.changes(parts)
	if err == nil && p.CoverFile != "" {
		files = append(files, localFile{path: p.CoverFile, name: &changes.CoverUrl, isCover: true})
	}
	return changes, mask, files, err
}

// parts returns those of --part and --file, mixed as the command line has them.
func (p partFlags) parts(line *kong.Context) (parts []*apiv1.PartInput, files []localFile, err error) {
	left := map[string][]string{"part": p.Parts, "file": p.Files}
	var order []string
	for _, step := range line.Path {
		if step.Flag != nil {
			order = append(order, step.Flag.Name)
		}
	}
	// A variable gives one value, and has no place on the line.
	for _, flag := range append(order, "part", "file") {
		if len(left[flag]) == 0 {
			continue
		}
		spec := left[flag][0]
		left[flag] = left[flag][1:]
		part := &apiv1.PartInput{Filename: spec}
		if kept, ok := strings.CutPrefix(spec, "cid:"); ok {
			kept, part.Filename, _ = strings.Cut(kept, "=")
			if part.Cid, err = strconv.ParseInt(kept, 10, 64); err != nil {
				return nil, nil, fmt.Errorf("--%s %q does not name a cid", flag, spec)
			}
		}
		if flag == "file" {
			if part.GetFilename() == "" {
				return nil, nil, fmt.Errorf("--file %q does not name a file", spec)
			}
			files = append(files, localFile{path: part.GetFilename(), name: &part.Filename})
		}
		parts = append(parts, part)
	}
	return parts, files, nil
}
