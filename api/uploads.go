package api

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"time"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	tusd "github.com/tus/tusd/v2/pkg/handler"
	tuslog "golang.org/x/exp/slog"
	"golang.org/x/time/rate"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/command"
	"github.com/gaojian/gaojian/command/upload"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/query"
)

// taskParameter names the task for which a worker creates an upload.
const taskParameter = "task"

// Uploads returns the route that takes files by the tus protocol.
func Uploads(uploads *command.Uploads, stored *query.Archives, log *slog.Logger) (Transfer, error) {
	store := &tusStore{uploads: uploads, stored: stored, log: log}
	store.outages.Interval = 5 * time.Second
	parts := tusd.NewStoreComposer()
	parts.UseCore(store)
	parts.UseTerminater(store)
	tus, err := tusd.NewHandler(tusd.Config{
		BasePath: media.UploadsPath, StoreComposer: parts, NetworkTimeout: stallTimeout, DisableDownload: true,
		// The headers shape only the Location that their own sender gets.
		RespectForwardedHeaders: true,
		Cors:                    &tusd.CorsConfig{Disable: true},
		Logger:                  tuslog.New(tuslog.NewTextHandler(io.Discard, &tuslog.HandlerOptions{Level: tuslog.LevelError + 1})),
	})
	handler := http.StripPrefix(media.UploadsPath, tus)
	return Transfer{
		name: "Upload", lane: uploading, access: only(auth.Creator, auth.Gateway, auth.Worker),
		patterns: []string{media.UploadsPath, media.UploadsPath + "/"},
		serve: func(w http.ResponseWriter, r *http.Request) error {
			if r.Method == http.MethodOptions {
				w.Header().Set("Tus-Max-Size", strconv.FormatInt(uploads.Limits().Size, 10))
			}
			handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), taskKey{}, r.URL.Query().Get(taskParameter))))
			return nil
		},
	}, err
}

type taskKey struct{}

// tusStore is command.Uploads as tusd wants it. tusd is given no locker, since a media.Store needs none.
type tusStore struct {
	uploads *command.Uploads
	stored  *query.Archives
	log     *slog.Logger
	outages rate.Sometimes
}

func (s *tusStore) NewUpload(ctx context.Context, info tusd.FileInfo) (tusd.Upload, error) {
	sender := upload.Sender{MID: caller(ctx).MID}
	if caller(ctx).Role == auth.Worker {
		task, _ := ctx.Value(taskKey{}).(string)
		aid, lease, err := parseTaskID(taskParameter, task)
		if err == nil {
			sender.OutputOf = aid
			sender.MID, err = s.stored.CreatorOfTask(ctx, aid, lease)
		}
		if err != nil {
			return nil, s.refuse(err)
		}
	}
	begun, err := s.uploads.Begin(ctx, callOf(ctx, "", nil), sender, info.Size)
	return &tusUpload{store: s, transfer: command.Transfer{State: begun}}, s.refuse(err)
}

func (s *tusStore) GetUpload(ctx context.Context, name string) (tusd.Upload, error) {
	id, ours := media.ParseName(name)
	if !ours {
		return nil, s.refuse(upload.ErrNotFound)
	}
	transfer, err := s.uploads.Find(ctx, callOf(ctx, "", nil), id, func(sender upload.Sender) bool {
		if caller(ctx).Role == auth.Worker {
			return sender.OutputOf != 0
		}
		return sender == upload.Sender{MID: caller(ctx).MID}
	})
	return &tusUpload{store: s, transfer: transfer}, s.refuse(err)
}

func (*tusStore) AsTerminatableUpload(u tusd.Upload) tusd.TerminatableUpload { return u.(*tusUpload) }

// refuse returns an error as tusd sends it. Of any other, tusd would show the text.
func (s *tusStore) refuse(err error) error {
	if err == nil {
		return nil
	}
	f := faultOf(err)
	code := gateway.HTTPStatusFromCode(statusCodes[f.Code])
	switch {
	case errors.Is(f, media.ErrFull):
		code = http.StatusInsufficientStorage
	case f.Code == fault.TooLarge:
		code = http.StatusRequestEntityTooLarge
	}
	if code >= http.StatusInternalServerError {
		s.outages.Do(func() { s.log.Warn("uploads are failing", "reason", f.Reason, "error", err) })
	}
	refusal := tusd.NewError(string(f.Reason), f.Message, code)
	if f.RetryAfter > 0 {
		refusal.HTTPResponse.Header["Retry-After"] = strconv.Itoa(int(math.Ceil(f.RetryAfter.Seconds())))
	}
	return refusal
}

type tusUpload struct {
	store    *tusStore
	transfer command.Transfer
}

func (u *tusUpload) GetInfo(context.Context) (tusd.FileInfo, error) {
	return tusd.FileInfo{ID: u.transfer.ID.String(), Size: u.transfer.Object().Size, Offset: u.transfer.Offset}, nil
}

// WriteChunk is given the offset that GetInfo returned.
func (u *tusUpload) WriteChunk(ctx context.Context, _ int64, from io.Reader) (int64, error) {
	written, err := u.store.uploads.Append(ctx, callOf(ctx, "", nil), u.transfer, from)
	return written, u.store.refuse(err)
}

func (u *tusUpload) FinishUpload(ctx context.Context) error {
	return u.store.refuse(u.store.uploads.Finish(ctx, callOf(ctx, "", nil), u.transfer))
}

func (u *tusUpload) Terminate(ctx context.Context) error {
	return u.store.refuse(u.store.uploads.Cancel(ctx, callOf(ctx, "", nil), u.transfer.ID))
}

// GetReader is never called, since downloads are off. A file is read through its archive.
func (*tusUpload) GetReader(context.Context) (io.ReadCloser, error) {
	return nil, tusd.ErrNotImplemented
}
