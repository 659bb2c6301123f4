package server

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/url"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/gaojian/gaojian/api"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/media/disk"
	"github.com/gaojian/gaojian/media/s3"
	"github.com/gaojian/gaojian/projections/sweep"
	"github.com/gaojian/gaojian/query"
)

// MediaConfig says where uploads go, and how large they may be.
type MediaConfig struct {
	Media         string        `placeholder:"URL" help:"Where uploads are kept: file:///directory, or s3://bucket/prefix. Every instance needs the same. By default, in the data directory."`
	UploadMiB     int64         `name:"upload-mib" default:"16384" help:"The largest upload."`
	UnattachedMiB int64         `name:"unattached-mib" default:"65536" help:"How much each creator may have uploaded that no archive uses yet."`
	UploadLife    time.Duration `default:"24h" help:"How long an upload is kept while nothing is added to it and no archive uses it."`
}

// mostMiB is the largest object that S3 takes.
const mostMiB = 5 << 20

func (c MediaConfig) uploadLimits() (command.UploadLimits, error) {
	switch {
	case c.UploadMiB < 1 || c.UploadMiB > mostMiB:
		return command.UploadLimits{}, fmt.Errorf("--upload-mib must be from 1 to %d", mostMiB)
	case c.UnattachedMiB < 1 || c.UnattachedMiB > math.MaxInt64>>20:
		return command.UploadLimits{}, errors.New("--unattached-mib must be at least 1")
	case c.UploadLife < time.Second:
		return command.UploadLimits{}, errors.New("--upload-life must be at least 1s")
	}
	return command.UploadLimits{Size: c.UploadMiB << 20, Unattached: c.UnattachedMiB << 20, Life: c.UploadLife}, nil
}

// openMedia makes no request of the media store, so that one which is down stops nothing but uploads and playback.
func (in *Instance) openMedia(context.Context) error {
	limits, err := in.Config.uploadLimits()
	if err != nil {
		return err
	}
	files, err := in.openMediaStore()
	if err != nil {
		return fmt.Errorf("--media %w", err)
	}
	in.Media = media.NewPlace(files, in.Store.Control())
	in.Uploads = command.NewUploads(in.Store, in.Media, limits)
	route, err := api.Uploads(in.Uploads, query.NewArchives(in.Store))
	in.transfers = append(in.transfers, route)

	// By default the files are in the data directory of an instance that takes uploads, so those sweep too.
	if in.has(API, Writer, Scheduler) {
		sweeper := sweep.New(in.Store, in.Media, in.Leases, in.Log)
		in.addTask("media sweeper", in.unless(sweeper.Run, control.ReadOnly))
		in.Alarms.Add("media sweeper", sweeper.Stopped)
	}
	if in.has(API, Writer) || in.Config.Media != "" {
		in.Alarms.Add("media", in.checkMedia)
	}
	return err
}

func (in *Instance) openMediaStore() (media.Store, error) {
	if in.Config.Media == "" {
		return disk.New(in.dataFile("media")), nil
	}
	switch u, err := url.Parse(in.Config.Media); {
	case err != nil:
	case u.Scheme == "file" && u.Host == "" && u.Path != "" && u.RawQuery == "":
		directory := u.Path
		if runtime.GOOS == "windows" { // file:///C:/media
			directory = strings.TrimPrefix(directory, "/")
		}
		return disk.New(filepath.FromSlash(directory)), nil
	case u.Scheme == "s3":
		bucket, err := s3.Open(u, in.Config.DataDir)
		if err != nil {
			return nil, err
		}
		in.onClose(bucket.Close)
		return bucket, nil
	}
	return nil, errors.New("must be file:///directory or s3://bucket/prefix")
}

func (in *Instance) checkMedia(ctx context.Context) error {
	used, err := in.Media.Used(ctx)
	if err != nil || !used && in.Config.Media == "" {
		return nil //nolint:nilerr // Other alarms tell of the control database.
	}
	err = in.Media.Check(ctx)
	if directory, onDisk := in.Media.Store.(*disk.Store); onDisk && err == nil {
		const aSmallVideo = 1 << 20
		return directory.CheckRoom(aSmallVideo)
	}
	return err
}
