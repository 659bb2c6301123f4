package web

import (
	"fmt"
	"slices"
	"strings"

	"github.com/gaojian/gaojian/command/content"
)

// clash is a way in which two changes cannot both be kept.
type clash uint8

const (
	bothChanged       clash = iota // The box has mine.
	bothReordered                  // The list has my order.
	changedAndRemoved              // They removed a part that I changed. It is back, as a new one.
	removedAndChanged              // They changed a part that I removed. It is back.
)

// conflict is where a merge had to choose, which the person must then see before anything is saved.
type conflict struct {
	box    string
	clash  clash
	theirs string // for bothChanged
}

// merge brings together what I typed and what they saved, both of which began from base.
// Each box, each item of a list, and each list's order comes from whichever side changed it.
func merge(base, mine, theirs form) (form, []conflict) {
	var conflicts []conflict
	merged := form{Fields: map[string]string{}, Errors: map[string]string{}}
	for name, typed := range mine.Fields {
		text, clashes := mergeValue(base.Fields[name], typed, theirs.Fields[name])
		if clashes && content.Named(name).Kind == content.Tags {
			if text, clashes = mergeTags(base.Fields[name], typed, theirs.Fields[name]); clashes {
				conflicts = append(conflicts, conflict{box: name, clash: bothReordered})
			}
		} else if clashes {
			conflicts = append(conflicts, conflict{box: name, clash: bothChanged, theirs: theirs.Fields[name]})
		}
		merged.Fields[name] = text
	}
	var clashes bool
	if merged.Publishing, clashes = mergeValue(base.Publishing, mine.Publishing, theirs.Publishing); clashes {
		conflicts = append(conflicts, conflict{box: "publish_at", clash: bothChanged})
	}
	parts, inParts := mergeParts(base.Parts, mine.Parts, theirs.Parts)
	merged.Parts = parts
	return merged, append(conflicts, inParts...)
}

// mergeValue returns the value that differs from base. If both do, it returns mine, and reports whether they disagree.
func mergeValue[T comparable](base, mine, theirs T) (merged T, clashes bool) {
	if mine == base {
		return theirs, false
	}
	return mine, theirs != base && theirs != mine
}

func mergeTags(baseText, myText, theirText string) (merged string, clashes bool) {
	base, mine, theirs := typedTags(baseText), typedTags(myText), typedTags(theirText)
	inBase, inMine, inTheirs := setOf(base), setOf(mine), setOf(theirs)
	tags, clashes := mergeOrder(base, mine, theirs, func(tag string) bool { return !inBase[tag] || inMine[tag] && inTheirs[tag] })
	return joinTags(tags), clashes
}

func mergeParts(base, mine, theirs []partForm) (merged []partForm, conflicts []conflict) {
	mine = nameNewParts(base, mine, theirs)
	inBase, inMine, inTheirs := partsByCID(base), partsByCID(mine), partsByCID(theirs)
	// A part that one side removed goes, unless the other has changed it.
	kept := func(cid string) bool {
		was := inBase[cid]
		my, iHave := inMine[cid]
		their, theyHave := inTheirs[cid]
		return iHave && theyHave || iHave && my != was || theyHave && their != was
	}
	cids, clashes := mergeOrder(cidsOf(base), cidsOf(mine), cidsOf(theirs), kept)
	if clashes {
		conflicts = append(conflicts, conflict{box: "parts", clash: bothReordered})
	}
	for i, cid := range cids {
		was, existed := inBase[cid]
		part, iHave := inMine[cid]
		their, theyHave := inTheirs[cid]
		switch {
		case iHave && theyHave:
			for name, box := range part.boxes() {
				theirText := *their.boxes()[name]
				if *box, clashes = mergeValue(*was.boxes()[name], *box, theirText); clashes {
					conflicts = append(conflicts, conflict{box: partField(i, name), clash: bothChanged, theirs: theirText})
				}
			}
		case iHave:
			part.CID = ""
			if existed {
				conflicts = append(conflicts, conflict{box: partField(i, "filename"), clash: changedAndRemoved})
			}
		default:
			part = their
			if existed {
				conflicts = append(conflicts, conflict{box: partField(i, "filename"), clash: removedAndChanged})
			}
		}
		merged = append(merged, part)
	}
	return merged, conflicts
}

// nameNewParts gives each of my new parts a CID for the merge. If they have added a part with
// the same file it is that one's, since they may be an earlier sending of this very form.
func nameNewParts(base, mine, theirs []partForm) []partForm {
	inBase, addedByThem := partsByCID(base), map[string][]string{}
	for _, part := range theirs {
		if _, old := inBase[part.CID]; !old {
			addedByThem[part.Filename] = append(addedByThem[part.Filename], part.CID)
		}
	}
	named := slices.Clone(mine)
	for i, part := range named {
		file := strings.TrimSpace(part.Filename)
		switch same := addedByThem[file]; {
		case part.CID != "":
		case len(same) > 0:
			named[i].CID, named[i].Filename, addedByThem[file] = same[0], file, same[1:]
		default:
			named[i].CID = fmt.Sprint("new-", i)
		}
	}
	return named
}

// mergeOrder returns the items of mine and theirs that are kept, in the order of the side that reordered them.
// An item that only the other side has stays before the one that it preceded there.
func mergeOrder(base, mine, theirs []string, kept func(string) bool) (merged []string, clashes bool) {
	inBase, inMine, inTheirs := setOf(base), setOf(mine), setOf(theirs)
	shared := func(items []string) []string {
		return slices.DeleteFunc(slices.Clone(items), func(item string) bool { return !inBase[item] || !inMine[item] || !inTheirs[item] })
	}
	oldOrder, myOrder, theirOrder := shared(base), shared(mine), shared(theirs)
	leading, inLeading, other := theirs, inTheirs, mine
	if !slices.Equal(myOrder, oldOrder) {
		leading, inLeading, other = mine, inMine, theirs
		clashes = !slices.Equal(theirOrder, oldOrder) && !slices.Equal(theirOrder, myOrder)
	}
	var unplaced []string
	preceding := map[string][]string{}
	for _, item := range other {
		switch {
		case !kept(item):
		case inLeading[item]:
			preceding[item], unplaced = unplaced, nil
		default:
			unplaced = append(unplaced, item)
		}
	}
	for _, item := range leading {
		if kept(item) {
			merged = append(append(merged, preceding[item]...), item)
		}
	}
	return append(merged, unplaced...), clashes
}

func setOf(items []string) map[string]bool {
	set := make(map[string]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

func cidsOf(parts []partForm) []string {
	cids := make([]string, len(parts))
	for i, part := range parts {
		cids[i] = part.CID
	}
	return cids
}

func partsByCID(parts []partForm) map[string]partForm {
	byCID := make(map[string]partForm, len(parts))
	for _, part := range parts {
		byCID[part.CID] = part
	}
	return byCID
}
