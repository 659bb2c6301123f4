package archive

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/command/upload"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/media"
)

// withMedia is the first version of the program that knows uploads, workers' results and drafts.
const withMedia eventlog.ProgramVersion = 2

// Claims is what came of claiming each upload that a command names.
type Claims map[media.ID]Claimed

// Claimed is an upload that the archive may name, or the reason why it may not.
type Claimed struct {
	File  *storedpb.File
	Until eventlog.Time // later, the upload's shard may take the claim for unused
	Err   error
}

var errClaimLapsed = fault.New(fault.Unavailable, "CLAIM_LAPSED", "attaching the upload took too long; try again")

// UploadsWanted returns the uploads that deciding cmd may need a claim on.
func UploadsWanted(cmd Command) (ids []media.ID) {
	switch c := cmd.(type) {
	case Submit:
		ids = c.uploads(Editable)
	case Edit:
		ids = c.uploads(c.Mask)
	case BulkEdit:
		ids = c.uploads(c.Mask)
	case Import:
		if ids = c.uploads(Editable); c.Live != nil {
			ids = append(ids, c.Live.uploads(Editable)...)
		}
	case Answer:
		ids = uploadsOfOutput(c.Output)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func (f Input) uploads(mask []Field) (ids []media.ID) {
	if id, isUpload := media.Find(f.Content.GetCoverUrl()); isUpload && slices.Contains(mask, FieldCover) {
		ids = append(ids, id)
	}
	for _, part := range f.Parts {
		if id, isUpload := media.ParseName(part.Filename); isUpload && slices.Contains(mask, FieldParts) {
			ids = append(ids, id)
		}
	}
	return ids
}

// claimed returns the file of an upload that the command names. If it is not the creator's to use, it adds the field to bad.
func (d *Decision) claimed(bad *fault.Fields, field string, id media.ID) (*storedpb.File, error) {
	switch claim := d.given.Claims[id]; {
	case errors.Is(claim.Err, upload.ErrUnfinished):
		bad.Add(field, "names an upload that is not finished")
	case claim.Err != nil && !errors.Is(claim.Err, upload.ErrNotFound):
		return nil, claim.Err
	case claim.File == nil:
		bad.Add(field, "names no upload of this creator's; it may have expired")
	case claim.Until < d.given.Now:
		return nil, errClaimLapsed
	default:
		return claim.File, nil
	}
	return nil, nil
}

// claimedImage is claimed for a cover.
func (d *Decision) claimedImage(bad *fault.Fields, field string, id media.ID) (*storedpb.File, error) {
	file, err := d.claimed(bad, field, id)
	if file != nil && !media.Type(file.GetMimeType()).IsImage() {
		bad.Add(field, "names an upload that is not a JPEG, PNG, GIF, WebP or AVIF image")
		return nil, nil
	}
	return file, err
}

// attach gives a new revision the files that its names stand for. A name that the archive has already, or had in the
// earlier revision, keeps its file and its results. It returns the fields whose uploads are not the creator's; those stay mere names.
func (d *Decision) attach(revision, earlier *storedpb.Content) (bad fault.Fields, err error) {
	known := []*storedpb.Content{d.Content, d.LiveContent, earlier}
	sameCover := slices.IndexFunc(known, func(c *storedpb.Content) bool { return c.GetCoverUrl() == revision.GetCoverUrl() })
	switch id, isUpload := media.ParseName(revision.GetCoverUrl()); {
	case !isUpload:
		revision.Cover = nil
	case sameCover >= 0:
		revision.Cover = known[sameCover].GetCover()
	default:
		if revision.Cover, err = d.claimedImage(&bad, string(FieldCover), id); err != nil {
			return nil, err
		}
	}

	stored := partsWithMedia(known)
	parts := slices.Clone(revision.GetParts()) // The list and its parts may be those of a stored revision.
	for i, part := range parts {
		old := stored.like(part)
		file := old.GetFile()
		if id, isUpload := media.ParseName(part.GetFilename()); isUpload && old == nil {
			if file, err = d.claimed(&bad, fmt.Sprintf("parts[%d].filename", i), id); err != nil {
				return nil, err
			}
		}
		if part.GetFile() != file || part.GetResults() != old.GetResults() {
			parts[i] = storedpb.ShallowClone(part)
			parts[i].File, parts[i].Results = file, old.GetResults()
		}
	}
	revision.Parts = parts
	return bad, checkResultBytes(string(FieldParts), parts) // Many parts may name one file.
}

// partIndex finds stored parts by their filenames, with and without their cids.
type partIndex map[partKey]*storedpb.Part

type partKey struct {
	filename string
	cid      int64
}

// partsWithMedia indexes the parts that name an upload or have results. Of two with one key, the earlier counts.
func partsWithMedia(revisions []*storedpb.Content) partIndex {
	index := partIndex{}
	for _, revision := range revisions {
		for _, part := range revision.GetParts() {
			if _, isUpload := media.ParseName(part.GetFilename()); isUpload || part.GetResults() != nil {
				for _, key := range [...]partKey{{part.GetFilename(), part.GetCid()}, {filename: part.GetFilename()}} {
					index[key] = cmp.Or(index[key], part)
				}
			}
		}
	}
	return index
}

// like returns the stored part that has the same file: the part itself if it does, and else another. Imported parts may have no filename to tell by.
func (index partIndex) like(part *storedpb.Part) *storedpb.Part {
	if same := index[partKey{part.GetFilename(), part.GetCid()}]; same != nil || part.GetFilename() == "" {
		return same
	}
	return index[partKey{filename: part.GetFilename()}]
}

// showsProducedCover reports whether the archive's view has that cover only because a worker made it.
func (a Archive) showsProducedCover(cover string) bool {
	if cover == "" || a.Content.GetCoverUrl() != "" {
		return false
	}
	return cover == content.Named(FieldCover).Canonical(a.coverURL(a.Content))
}

// attachOwn is attach for a creator's revision, in which every upload must be theirs, and a measured duration beats theirs.
func (d *Decision) attachOwn(revision, earlier *storedpb.Content) error {
	bad, err := d.attach(revision, earlier)
	for i, part := range revision.GetParts() {
		if measured := part.GetResults().GetDurationSeconds(); measured != 0 && measured != part.GetDurationSeconds() {
			revision.Parts[i] = storedpb.ShallowClone(part)
			revision.Parts[i].DurationSeconds = measured
		}
	}
	return cmp.Or(err, bad.Err())
}

// Files yields every upload that a revision uses. The revision may be nil.
func Files(revision *storedpb.Content) iter.Seq[*storedpb.File] {
	return func(yield func(*storedpb.File) bool) {
		each := func(file *storedpb.File) bool { return file == nil || yield(file) }
		if !each(revision.GetCover()) {
			return
		}
		for _, part := range revision.GetParts() {
			if !each(part.GetFile()) || !each(part.GetResults().GetCover().GetFile()) {
				return
			}
			for _, rendition := range part.GetResults().GetRenditions() {
				if !each(rendition.GetFile()) {
					return
				}
			}
		}
	}
}

// Files yields every upload that the live or the pending revision uses, some of them twice.
func (a Archive) Files() iter.Seq[*storedpb.File] {
	return func(yield func(*storedpb.File) bool) {
		for _, revision := range [...]*storedpb.Content{a.Content, a.LiveContent} {
			for file := range Files(revision) {
				if !yield(file) {
					return
				}
			}
		}
	}
}

// newUploads returns the uploads that a revision brings into the archive.
func (a Archive) newUploads(revision *storedpb.Content) (ids []int64) {
	var had map[int64]bool
	for file := range Files(revision) {
		if had == nil {
			had = map[int64]bool{}
			for old := range a.Files() {
				had[old.GetUpload()] = true
			}
		}
		if !had[file.GetUpload()] {
			had[file.GetUpload()], ids = true, append(ids, file.GetUpload())
		}
	}
	return ids
}
