package web

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
)

// editor is one tab, which makes a few random changes to a form. All that it types is marked with its name.
type editor struct {
	name   string
	random *rand.Rand
	form   form
	typed  int
}

func (e *editor) text() string {
	e.typed++
	return fmt.Sprint(e.name, e.typed)
}

func changeList[T any](e *editor, list []T, fresh T) []T {
	list = slices.Clone(list)
	if len(list) == 0 {
		return append(list, fresh)
	}
	switch i, j := e.random.IntN(len(list)), e.random.IntN(len(list)); e.random.IntN(3) {
	case 0:
		list = slices.Insert(list, e.random.IntN(len(list)+1), fresh)
	case 1:
		list = slices.Delete(list, i, i+1)
	default:
		list[i], list[j] = list[j], list[i]
	}
	return list
}

// edited returns base after some changes. Only a saved form has cids for its new parts.
func edited(base form, name string, saved bool, random *rand.Rand) form {
	e := editor{name: name, random: random, form: form{Fields: maps.Clone(base.Fields), Publishing: base.Publishing, Parts: slices.Clone(base.Parts)}}
	f := &e.form
	for range random.IntN(5) {
		switch random.IntN(6) {
		case 0:
			f.Fields[[]string{"title", "description", "source"}[random.IntN(3)]] = e.text()
		case 1:
			f.Fields["tags"] = joinTags(changeList(&e, typedTags(f.Fields["tags"]), e.text()))
		case 2:
			f.Publishing = []publishing{{Choice: keepPrivate}, {Choice: publishLater, At: e.text()}}[random.IntN(2)]
		case 3:
			part := partForm{Filename: e.text()}
			if saved {
				part.CID = e.text()
			}
			f.Parts = changeList(&e, f.Parts, part)
		default:
			if len(f.Parts) > 0 {
				*f.Parts[random.IntN(len(f.Parts))].boxes()[[]string{"filename", "title", "duration_seconds"}[random.IntN(3)]] = e.text()
			}
		}
	}
	return e.form
}

func texts(f form) []string {
	all := append(typedTags(f.Fields["tags"]), f.Fields["title"], f.Fields["description"], f.Fields["source"], f.Publishing.At)
	for _, part := range f.Parts {
		all = append(all, part.Filename, part.Title, part.Duration)
	}
	return all
}

// among returns the items that every one of the other lists has too.
func among(items []string, others ...[]string) []string {
	return slices.DeleteFunc(slices.Clone(items), func(item string) bool {
		return item == "" || slices.ContainsFunc(others, func(other []string) bool { return !slices.Contains(other, item) })
	})
}

func TestAMergeLosesNothingTypedAndChangesNothingUntouched(t *testing.T) {
	base := form{Fields: map[string]string{"title": "T", "description": "D", "source": "S", "tags": "a, b, c, d"}, Publishing: publishing{Choice: publishNow}}
	for _, cid := range []string{"1", "2", "3", "4"} {
		base.Parts = append(base.Parts, partForm{CID: cid, Filename: "file" + cid, Title: "title" + cid, Duration: "length" + cid})
	}
	clashes := map[clash]int{}
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		mine, theirs := edited(base, "mine", false, random), edited(base, "theirs", true, random)
		merged, conflicts := merge(base, mine, theirs)
		must := func(holds bool, what string, about string) {
			t.Helper()
			if !holds {
				t.Fatalf("seed %d: %s: %s\nmine   %v\ntheirs %v\nmerged %v\nconflicts %v", seed, what, about, mine, theirs, merged, conflicts)
			}
		}
		has := func(c clash, box string) bool {
			return slices.ContainsFunc(conflicts, func(found conflict) bool { return found.clash == c && found.box == box })
		}
		// What the person is shown is the merged form, and beside a box in conflict what the other side saved.
		shown := texts(merged)
		for _, c := range conflicts {
			clashes[c.clash]++
			shown = append(shown, c.theirs)
		}
		if has(bothChanged, "publish_at") {
			shown = append(shown, theirs.Publishing.At)
		}
		for _, text := range slices.Concat(texts(mine), texts(theirs)) {
			typed := text != "" && !slices.Contains(texts(base), text)
			must(!typed || slices.Contains(shown, text), "typed text is lost", text)
		}
		for _, text := range among(texts(base), texts(mine), texts(theirs)) {
			must(slices.Contains(texts(merged), text), "untouched text is lost", text)
		}
		if len(conflicts) == 0 {
			for _, text := range among(texts(merged), texts(base)) {
				must(slices.Contains(texts(mine), text) && slices.Contains(texts(theirs), text), "replaced or removed text is back", text)
			}
		}
		hidden := mine.Publishing.Choice != publishNow || theirs.Publishing.Choice != publishNow
		must(!hidden || merged.Publishing.Choice != publishNow, "it is published", "")

		for _, part := range merged.Parts {
			for name, text := range part.boxes() {
				cameFrom := func(f form) bool {
					return slices.ContainsFunc(f.Parts, func(p partForm) bool { return (p.CID == part.CID || part.CID == "") && *p.boxes()[name] == *text })
				}
				must(cameFrom(mine) || cameFrom(theirs), "text is on another part", *text)
			}
		}
		for box, itemsOf := range map[string]func(form) []string{
			"tags":  func(f form) []string { return splitTags(f.Fields["tags"]) },
			"parts": func(f form) []string { return among(cidsOf(f.Parts)) },
		} {
			got := itemsOf(merged)
			must(len(setOf(got)) == len(got), "an item is there twice", box)
			orderOf := func(f form) []string { return among(itemsOf(f), itemsOf(base), itemsOf(mine), itemsOf(theirs)) }
			for _, side := range []form{mine, theirs} {
				reordered := !slices.Equal(orderOf(side), orderOf(base))
				must(!reordered || slices.Equal(orderOf(merged), orderOf(side)) || has(bothReordered, box), "an order is lost", box)
			}
			must(slices.Equal(orderOf(merged), orderOf(mine)) || slices.Equal(orderOf(merged), orderOf(theirs)), "the order is nobody's", box)
		}

		alone, none := merge(base, mine, base)
		must(alone.same(mine) && len(none) == 0, "with no other change, the form is not as typed", "")
		idle, none := merge(base, base, theirs)
		must(idle.same(theirs) && len(none) == 0, "an untouched form changes something", "")
	}
	testenv.Equal(t, "kinds of conflict met", len(clashes), 4)
}

func TestAFormThatWasSavedAlreadyMergesToNoChange(t *testing.T) {
	base := form{Parts: []partForm{{CID: "1", Filename: "a"}}}
	mine := form{Parts: []partForm{{Filename: " b "}, {CID: "1", Filename: "a"}, {Filename: "b", Title: "again"}}}
	saved := form{Parts: []partForm{{CID: "2", Filename: "b"}, {CID: "1", Filename: "a"}, {CID: "3", Filename: "b", Title: "again"}}}
	if merged, conflicts := merge(base, mine, saved); !merged.same(saved) || len(conflicts) > 0 {
		t.Errorf("got %v with the conflicts %v", merged, conflicts)
	}
}
