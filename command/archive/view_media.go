package archive

import (
	"cmp"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/command/storedpb"
	"github.com/gaojian/gaojian/media"
)

// URLOf returns where one of the archive's files is served, or "" for nil.
func (a Archive) URLOf(file *storedpb.File) string {
	if file == nil {
		return ""
	}
	return media.URL(a.AID, media.ID(file.GetUpload()), media.Type(file.GetMimeType()))
}

func (a Archive) urlOfOutput(output *storedpb.Output) string {
	return cmp.Or(a.URLOf(output.GetFile()), output.GetUrl())
}

// coverURL returns the creator's cover, or else the one that a worker made of the first part.
func (a Archive) coverURL(c *storedpb.Content) string {
	if _, isUpload := media.ParseName(c.GetCoverUrl()); isUpload {
		return a.URLOf(c.GetCover()) // An imported name may have no file here.
	} else if c.GetCoverUrl() != "" || len(c.GetParts()) == 0 {
		return c.GetCoverUrl()
	}
	return a.urlOfOutput(c.GetParts()[0].GetResults().GetCover())
}

// mediaOf returns what a player can play. Once there are renditions the upload is left out, and with it whatever its camera wrote in it.
func (a Archive) mediaOf(part *storedpb.Part) (playable []*apiv1.Media) {
	for _, r := range part.GetResults().GetRenditions() {
		playable = append(playable, &apiv1.Media{
			Url: a.urlOfOutput(r), MimeType: cmp.Or(r.GetFile().GetMimeType(), r.GetMimeType()), Width: r.GetWidth(), Height: r.GetHeight(),
		})
	}
	if file := part.GetFile(); playable == nil && file != nil {
		return []*apiv1.Media{{Url: a.URLOf(file), MimeType: file.GetMimeType()}}
	}
	return playable
}

func (a Archive) addMedia(views []*apiv1.Part, c *storedpb.Content) {
	for i, part := range c.GetParts() {
		view, results := views[i], part.GetResults()
		view.Media, view.FileUrl = a.mediaOf(part), a.URLOf(part.GetFile())
		view.CoverUrl, view.DurationMeasured = a.urlOfOutput(results.GetCover()), results.GetDurationSeconds() != 0
	}
}
