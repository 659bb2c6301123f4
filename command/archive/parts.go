package archive

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/fault"
)

// PartInput is a part as a caller gives it. In an edit, what is left out stays
// as the part had it.
type PartInput struct {
	CID      idgen.CID
	Filename string
	Title    *string
	Duration *int32
}

// over returns a clone of base, which may be nil, with what the input gives.
func (p PartInput) over(base *storedpb.Part, cid idgen.CID) *storedpb.Part {
	part := storedpb.Clone(base)
	part.Cid, part.Filename = int64(cid), cmp.Or(p.Filename, base.GetFilename())
	if part.GetFilename() != base.GetFilename() && base.GetResults().GetDurationSeconds() != 0 {
		part.DurationSeconds = 0 // It was measured on the old file.
	}
	if p.Title != nil {
		part.Title = *p.Title
	}
	if p.Duration != nil {
		part.DurationSeconds = *p.Duration
	}
	return part
}

// numberParts builds parts that are exactly as their inputs say. One without a cid takes
// that of the old part in its place, so importing a row again changes nothing.
func numberParts(inputs []PartInput, old []*storedpb.Part, fresh []idgen.CID) []*storedpb.Part {
	named, byCID := namedCIDs(inputs), partsByCID(old)
	parts := make([]*storedpb.Part, len(inputs))
	for i, input := range inputs {
		cid := input.CID
		if cid == 0 && i < len(old) && !named[idgen.CID(old[i].GetCid())] {
			cid = idgen.CID(old[i].GetCid())
		}
		if cid == 0 {
			cid, fresh = fresh[0], fresh[1:]
		}
		// Every known field comes from the input, even an empty one. The old part gives only a newer program's fields.
		var noTitle string
		var noDuration int32
		input.Title, input.Duration = cmp.Or(input.Title, &noTitle), cmp.Or(input.Duration, &noDuration)
		parts[i] = input.over(byCID[cid], cid)
		parts[i].Filename = input.Filename
	}
	return parts
}

func partsByCID(parts []*storedpb.Part) map[idgen.CID]*storedpb.Part {
	byCID := make(map[idgen.CID]*storedpb.Part, len(parts))
	for _, part := range parts {
		byCID[idgen.CID(part.GetCid())] = part
	}
	return byCID
}

// editParts builds the new list of parts. Each input finds its old part by cid,
// or failing that by filename, and is otherwise new.
func editParts(inputs []PartInput, old []*storedpb.Part, fresh []idgen.CID) ([]*storedpb.Part, error) {
	named, byCID := namedCIDs(inputs), partsByCID(old)
	byFile := make(map[string][]*storedpb.Part, len(old))
	for _, part := range old {
		if !named[idgen.CID(part.GetCid())] {
			byFile[part.GetFilename()] = append(byFile[part.GetFilename()], part)
		}
	}

	var bad fault.Fields
	parts := make([]*storedpb.Part, len(inputs))
	for i, input := range inputs {
		switch same := byFile[input.Filename]; {
		case input.CID != 0 && byCID[input.CID] == nil:
			bad.Add(fmt.Sprintf("parts[%d].cid", i), "is not a part of this archive; leave it out for a new part")
		case input.CID != 0:
			parts[i] = input.over(byCID[input.CID], input.CID)
		case len(same) > 0:
			parts[i], byFile[input.Filename] = input.over(same[0], idgen.CID(same[0].GetCid())), same[1:]
		default:
			parts[i], fresh = input.over(nil, fresh[0]), fresh[1:]
		}
	}
	return parts, bad.Err()
}

func namedCIDs(inputs []PartInput) map[idgen.CID]bool {
	named := map[idgen.CID]bool{}
	for _, input := range inputs {
		if input.CID != 0 {
			named[input.CID] = true
		}
	}
	return named
}

func samePart(a, b *storedpb.Part) bool {
	return a.GetCid() == b.GetCid() && a.GetFilename() == b.GetFilename() &&
		a.GetTitle() == b.GetTitle() && a.GetDurationSeconds() == b.GetDurationSeconds()
}

// withCIDs returns the inputs with the cids of the parts that they became.
func withCIDs(inputs []PartInput, parts []*storedpb.Part) []PartInput {
	inputs = slices.Clone(inputs)
	for i, part := range parts {
		inputs[i].CID = idgen.CID(part.GetCid())
	}
	return inputs
}
