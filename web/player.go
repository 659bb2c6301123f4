package web

import (
	"cmp"
	"net/url"
	"slices"
	"strconv"

	"google.golang.org/protobuf/proto"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/media"
)

// player is a video's parts, of which one is shown.
type player struct {
	Archive  any // whose cover stands in for a part with nothing to play
	Parts    []playerPart
	Chosen   playerPart
	Compared bool // with an approved revision
}

type playerPart struct {
	Number  int // from 1
	Title   string
	Seconds int32
	Link    string
	Poster  string
	Sources []source
	NewFile bool // that the approved revision lacks
}

type source struct{ URL, Type string }

func sourcesOf(playable []*apiv1.Media, address func(string) string) (sources []source) {
	for _, m := range playable {
		sources = append(sources, source{URL: address(m.GetUrl()), Type: m.GetMimeType()})
	}
	// A type serves only to choose. Browsers play many a .mov and .mkv that they would refuse by its type.
	if len(sources) == 1 {
		sources[0].Type = ""
	}
	return sources
}

// publicPlayer plays what viewers get.
func (v *visit) publicPlayer(a *apiv1.PublicArchive) player {
	p := player{Archive: a}
	for _, part := range a.GetParts() {
		p.Parts = append(p.Parts, playerPart{
			Title: part.GetTitle(), Seconds: part.GetDurationSeconds(), Poster: a.GetCoverUrl(),
			Sources: sourcesOf(part.GetMedia(), func(address string) string { return address }),
		})
	}
	return v.choosePart(p)
}

// ownPlayer plays an archive's newest revision to its owner or to staff. live is nil unless an earlier one is approved.
func (v *visit) ownPlayer(a, live *apiv1.Archive) player {
	p, approved := player{Archive: a, Compared: live != nil}, map[string]bool{}
	for _, part := range live.GetParts() {
		approved[part.GetFilename()] = true
	}
	for i, part := range a.GetParts() {
		poster := a.GetCoverUrl()
		if i > 0 {
			poster = cmp.Or(part.GetCoverUrl(), poster)
		}
		p.Parts = append(p.Parts, playerPart{
			Title: part.GetTitle(), Seconds: part.GetDurationSeconds(), Poster: bySession(poster),
			Sources: sourcesOf(part.GetMedia(), bySession), NewFile: p.Compared && !approved[part.GetFilename()],
		})
	}
	return v.choosePart(p)
}

// choosePart numbers the parts, and shows the one that was asked for, or else the first with a new file, or else the first.
func (v *visit) choosePart(p player) player {
	if len(p.Parts) == 0 {
		return p
	}
	query := v.address.Query()
	for i := range p.Parts {
		query.Set("part", strconv.Itoa(i+1))
		p.Parts[i].Number, p.Parts[i].Link = i+1, (&url.URL{Path: v.address.Path, RawQuery: query.Encode()}).String()
	}
	number, _ := strconv.Atoi(v.r.URL.Query().Get("part"))
	if number < 1 || number > len(p.Parts) {
		number = max(1, 1+slices.IndexFunc(p.Parts, func(part playerPart) bool { return part.NewFile }))
	}
	p.Chosen = p.Parts[number-1]
	return p
}

// coverOf returns where a page reads the cover of an archive, as its owner or a viewer has it.
func coverOf(archive interface{ GetCoverUrl() string }) string {
	if _, public := archive.(*apiv1.PublicArchive); public {
		return archive.GetCoverUrl()
	}
	return bySession(archive.GetCoverUrl())
}

// asGiven returns an archive with the cover as its creator gave it: an upload by its name, and none if a worker made it.
func asGiven(a *apiv1.Archive) *apiv1.Archive {
	id, uploaded := media.Find(a.GetCoverUrl())
	if !uploaded && !a.GetCoverProduced() {
		return a
	}
	given := proto.CloneOf(a)
	if a.GetCoverProduced() {
		given.CoverUrl = ""
	} else {
		given.CoverUrl = id.String()
	}
	return given
}
