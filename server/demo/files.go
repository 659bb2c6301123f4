package demo

import (
	"bytes"
	"context"
	"image/color"

	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/upload"
	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/server/demo/clip"
)

var clips = []clip.Clip{
	{Seconds: 4, Top: color.RGBA{R: 60, G: 40, B: 110}, Bottom: color.RGBA{R: 250, G: 140, B: 80}},
	{Seconds: 3, Top: color.RGBA{R: 20, G: 100, B: 190}, Bottom: color.RGBA{R: 150, G: 215, B: 240}},
	{Seconds: 5, Top: color.RGBA{R: 15, G: 85, B: 75}, Bottom: color.RGBA{R: 170, G: 210, B: 110}},
	{Seconds: 6, Top: color.RGBA{R: 140, G: 30, B: 80}, Bottom: color.RGBA{R: 250, G: 165, B: 185}},
}

// video is a clip that a creator has uploaded.
type video struct {
	file, cover string // the uploads' names
	seconds     int32
}

// library has each creator's videos, since nobody may use another's upload.
type library map[idgen.MID][]video

// nth returns one of a creator's videos, going round them.
func (l library) nth(mid idgen.MID, n int) video { return l[mid][n%len(l[mid])] }

func uploadClips(ctx context.Context, uploads *command.Uploads) (library, error) {
	videos := library{}
	for _, c := range clips {
		file, cover := c.MP4(), c.Cover()
		for mid := idgen.MID(1); mid <= creators; mid++ {
			v := video{seconds: int32(c.Seconds)}
			var err error
			if v.file, err = uploadFile(ctx, uploads, mid, file); err != nil {
				return nil, err
			}
			if v.cover, err = uploadFile(ctx, uploads, mid, cover); err != nil {
				return nil, err
			}
			videos[mid] = append(videos[mid], v)
		}
	}
	return videos, nil
}

func uploadFile(ctx context.Context, uploads *command.Uploads, mid idgen.MID, file []byte) (name string, err error) {
	call := command.Call{Actor: creatorOf(mid), Origin: eventlog.OriginAPI}
	begun, err := uploads.Begin(ctx, call, upload.Sender{MID: mid}, int64(len(file)))
	if err != nil {
		return "", err
	}
	transfer := command.Transfer{State: begun}
	if _, err := uploads.Append(ctx, call, transfer, bytes.NewReader(file)); err != nil {
		return "", err
	}
	return begun.ID.String(), uploads.Finish(ctx, call, transfer)
}
