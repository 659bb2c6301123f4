package archive

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"mime"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/content"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/media"
)

const (
	maxRenditions = 16
	maxMIMEType   = 200
	// maxResultBytes bounds the results of all parts together, so that the largest archive still fits in a reply and in an event.
	maxResultBytes = 768 << 10
	// partsPerLayer spaces out the copies of a large revision. Were all of it stored anew
	// with each part's results, the texts would grow with the square of the number of parts.
	partsPerLayer = 8
)

func checkOutput(bad *fault.Fields, output *apiv1.TaskOutput) {
	checkURL := func(name, text string) {
		if problem := textProblem(text, content.MaxURL); problem != "" {
			bad.Add(name, "%s", problem)
		} else if err := content.CheckMediaURL(text); err != nil {
			bad.Add(name, "%v", err)
		}
	}
	if seconds := output.GetDurationSeconds(); !(seconds >= 0 && seconds <= math.MaxInt32) { // It may be NaN.
		bad.Add("output.duration_seconds", "must be from 0 to %d", math.MaxInt32)
	}
	if output.GetCoverUrl() != "" {
		checkURL("output.cover_url", output.GetCoverUrl())
	}
	if len(output.GetRenditions()) > maxRenditions {
		bad.Add("output.renditions", "has %d renditions; the most is %d", len(output.GetRenditions()), maxRenditions)
		return
	}
	for i, rendition := range output.GetRenditions() {
		name := fmt.Sprintf("output.renditions[%d]", i)
		checkURL(name+".url", rendition.GetUrl())
		if _, isUpload := media.Find(rendition.GetUrl()); !isUpload {
			kind, _, err := mime.ParseMediaType(rendition.GetMimeType())
			if err != nil || !strings.Contains(kind, "/") || textProblem(rendition.GetMimeType(), maxMIMEType) != "" {
				bad.Add(name+".mime_type", "must be a MIME type, such as video/mp4")
			}
		}
		if min(rendition.GetWidth(), rendition.GetHeight()) < 0 {
			bad.Add(name, "must not have a negative width or height")
		}
	}
}

func uploadsOfOutput(output *apiv1.TaskOutput) (ids []media.ID) {
	if id, isUpload := media.Find(output.GetCoverUrl()); isUpload {
		ids = append(ids, id)
	}
	for _, rendition := range output.GetRenditions() {
		if id, isUpload := media.Find(rendition.GetUrl()); isUpload {
			ids = append(ids, id)
		}
	}
	return ids
}

// produce stores a task's output with its part in the pending revision. Viewers get it when that goes live.
func (d *Decision) produce(task *storedpb.Task, output *apiv1.TaskOutput) error {
	if output.GetDurationSeconds() == 0 && output.GetCoverUrl() == "" && len(output.GetRenditions()) == 0 {
		return nil
	}
	parts := d.Content.GetParts()
	at := slices.IndexFunc(parts, func(part *storedpb.Part) bool { return task.GetCid() == 0 || part.GetCid() == task.GetCid() })
	switch {
	case at < 0:
		return fault.BadField("output", "has no part to belong to")
	case task.GetCid() == 0 && len(parts) > 1 && (output.GetDurationSeconds() != 0 || len(output.GetRenditions()) > 0):
		return fault.BadField("output", "may have only a cover, since the archive has several parts; make the step per part")
	}

	part := storedpb.ShallowClone(parts[at])
	var err error
	if part.Results, err = d.withOutput(part.GetResults(), task.GetStep(), output); err != nil {
		return err
	}
	part.DurationSeconds = cmp.Or(part.GetResults().GetDurationSeconds(), part.GetDurationSeconds())
	revision := withParts(d.Content, part)
	if err := checkResultBytes("output", revision.GetParts()); err != nil {
		return err
	}
	onePart := len(d.facts.GetProducedParts()) < len(parts)/partsPerLayer
	d.emitWith(&storedpb.Event_Produced{Produced: &storedpb.Produced{OnePart: onePart}}, revision, "")
	if onePart {
		d.Steps[len(d.Steps)-1].Part = part
	}
	return nil
}

func checkResultBytes(field string, parts []*storedpb.Part) error {
	size := 0
	for _, part := range parts {
		size += proto.Size(part.GetResults())
	}
	if size > maxResultBytes {
		return fault.BadField(field, "would give the archive more than %d KiB of workers' results", maxResultBytes>>10)
	}
	return nil
}

func (d *Decision) withOutput(old *storedpb.Results, step string, output *apiv1.TaskOutput) (_ *storedpb.Results, err error) {
	var bad fault.Fields
	results := storedpb.Clone(old)
	if seconds := output.GetDurationSeconds(); seconds > 0 {
		results.DurationSeconds = max(int32(math.Round(seconds)), 1)
	}
	if output.GetCoverUrl() != "" {
		results.Cover = &storedpb.Output{Step: step}
		if id, isUpload := media.Find(output.GetCoverUrl()); !isUpload {
			results.Cover.Url = output.GetCoverUrl()
		} else if results.Cover.File, err = d.claimedImage(&bad, "output.cover_url", id); err != nil {
			return nil, err
		}
	}
	if len(output.GetRenditions()) > 0 {
		results.Renditions = slices.DeleteFunc(results.Renditions, func(r *storedpb.Output) bool { return r.GetStep() == step })
	}
	for i, given := range output.GetRenditions() {
		rendition := &storedpb.Output{Step: step, Width: given.GetWidth(), Height: given.GetHeight()}
		if id, isUpload := media.Find(given.GetUrl()); !isUpload {
			rendition.Url, rendition.MimeType = given.GetUrl(), given.GetMimeType()
		} else if rendition.File, err = d.claimed(&bad, fmt.Sprintf("output.renditions[%d].url", i), id); err != nil {
			return nil, err
		}
		results.Renditions = append(results.Renditions, rendition)
	}
	return results, bad.Err()
}

// withoutOutdatedResults takes from a new revision what steps made of inputs that it does not have, such as
// a cover with a rejected title on it. A task that the run does not carry over starts from what the live revision has.
func (d *Decision) withoutOutdatedResults(revision *storedpb.Content, run *storedpb.Run) *storedpb.Content {
	if run == nil || len(revision.GetParts()) == 0 {
		return revision
	}
	parts, live := partsByCID(revision.GetParts()), partsWithMedia([]*storedpb.Content{d.LiveContent})
	for _, task := range run.GetTasks() {
		cid := idgen.CID(cmp.Or(task.GetCid(), revision.GetParts()[0].GetCid()))
		if part := parts[cid]; task.GetRevision() == run.GetRevision() && part.GetResults() != nil {
			parts[cid] = storedpb.ShallowClone(part)
			parts[cid].Results = withStepOf(part.GetResults(), task.GetStep(), live.like(part).GetResults())
		}
	}
	return withParts(revision, slices.Collect(maps.Values(parts))...)
}

// withStepOf returns results in which one step's outputs are those that other results have.
func withStepOf(results *storedpb.Results, step string, other *storedpb.Results) *storedpb.Results {
	ofStep := func(output *storedpb.Output) bool { return output.GetStep() == step }
	own, theirs := renditionsWhere(results, ofStep), renditionsWhere(other, ofStep)
	changed := storedpb.ShallowClone(results)
	if ofStep(results.GetCover()) {
		changed.Cover = other.GetCover()
	}
	if !slices.EqualFunc(own, theirs, func(a, b *storedpb.Output) bool { return proto.Equal(a, b) }) {
		changed.Renditions = append(renditionsWhere(results, func(output *storedpb.Output) bool { return !ofStep(output) }), theirs...)
	}
	return changed
}

func renditionsWhere(results *storedpb.Results, kept func(*storedpb.Output) bool) []*storedpb.Output {
	return slices.DeleteFunc(slices.Clone(results.GetRenditions()), func(output *storedpb.Output) bool { return !kept(output) })
}

// withParts returns a clone of a revision in which each of the parts replaces the one with its cid. Of two with one cid, the later counts.
func withParts(revision *storedpb.Content, parts ...*storedpb.Part) *storedpb.Content {
	byCID, clone := partsByCID(parts), storedpb.ShallowClone(revision)
	clone.Parts = slices.Clone(revision.GetParts())
	for i, part := range clone.GetParts() {
		clone.Parts[i] = cmp.Or(byCID[idgen.CID(part.GetCid())], part)
	}
	return clone
}

// loadProducedParts lays over the pending revision's text the parts that have had results since.
func (s State) loadProducedParts(revision *storedpb.Content, texts eventlog.Texts) (*storedpb.Content, error) {
	if len(s.facts.GetProducedParts()) == 0 {
		return revision, nil
	}
	parts := make([]*storedpb.Part, len(s.facts.GetProducedParts()))
	for i, at := range s.facts.GetProducedParts() {
		parts[i] = new(storedpb.Part)
		if err := proto.Unmarshal(texts[eventlog.Position(at)], parts[i]); err != nil {
			return nil, fmt.Errorf("decode a part's results: %w", err)
		}
	}
	return withParts(revision, parts...), nil
}

// foldProducedParts stores the pending revision whole again. Every other change comes after this, so a live revision is always one text.
func (d *Decision) foldProducedParts() {
	if len(d.facts.GetProducedParts()) > 0 {
		d.emitWith(&storedpb.Event_Produced{Produced: new(storedpb.Produced)}, d.Content, "")
	}
}

// secondsOf returns the length of one part of a revision, or of all if cid is zero.
func secondsOf(revision *storedpb.Content, cid int64) (seconds int64) {
	for _, part := range revision.GetParts() {
		if cid == 0 || part.GetCid() == cid {
			seconds += int64(part.GetDurationSeconds())
		}
	}
	return seconds
}
