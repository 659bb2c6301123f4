package api

import (
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strconv"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	tusd "github.com/tus/tusd/v2/pkg/handler"
	tuslog "golang.org/x/exp/slog"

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
func Uploads(uploads *command.Uploads, stored *query.Archives) (Transfer, error) {
	store := &tusStore{uploads: uploads, stored: stored}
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
		serve: func(w http.ResponseWriter, r *http.Request) (bool, error) {
			if r.Method == http.MethodOptions {
				w.Header().Set("Tus-Max-Size", strconv.FormatInt(uploads.Limits().Size, 10))
			}
			call := &tusCall{task: r.URL.Query().Get(taskParameter)}
			handler.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), tusCallKey{}, call)))
			return true, call.failure
		},
	}, err
}

// tusCall is what passes through tusd, in the context, between a request and the store.
type tusCall struct {
	task    string
	failure error
}

type tusCallKey struct{}

func tusCallOf(ctx context.Context) *tusCall { return ctx.Value(tusCallKey{}).(*tusCall) }

// tusStore is command.Uploads as tusd wants it. tusd is given no locker, since a media.Store needs none.
type tusStore struct {
	uploads *command.Uploads
	stored  *query.Archives
}

func (s *tusStore) NewUpload(ctx context.Context, info tusd.FileInfo) (tusd.Upload, error) {
	sender := upload.Sender{MID: caller(ctx).MID}
	if caller(ctx).Role == auth.Worker {
		aid, lease, err := parseTaskID(taskParameter, tusCallOf(ctx).task)
		if err == nil {
			sender.OutputOf = aid
			sender.MID, err = s.stored.CreatorOfTask(ctx, aid, lease)
		}
		if err != nil {
			return nil, tusError(ctx, err)
		}
	}
	begun, err := s.uploads.Begin(ctx, callOf(ctx, "", nil), sender, info.Size)
	return &tusUpload{store: s, transfer: command.Transfer{State: begun}}, tusError(ctx, err)
}

func (s *tusStore) GetUpload(ctx context.Context, name string) (tusd.Upload, error) {
	id, ours := media.ParseName(name)
	if !ours {
		return nil, tusError(ctx, upload.ErrNotFound)
	}
	transfer, err := s.uploads.Find(ctx, callOf(ctx, "", nil), id, func(sender upload.Sender) bool {
		if caller(ctx).Role == auth.Worker {
			return sender.OutputOf != 0
		}
		return sender == upload.Sender{MID: caller(ctx).MID}
	})
	return &tusUpload{store: s, transfer: transfer}, tusError(ctx, err)
}

func (*tusStore) AsTerminatableUpload(u tusd.Upload) tusd.TerminatableUpload { return u.(*tusUpload) }

// tusError returns an error as tusd sends it. Of any other, tusd would show the text.
func tusError(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	tusCallOf(ctx).failure = err
	f := faultOf(err)
	code := gateway.HTTPStatusFromCode(statusCodes[f.Code])
	switch {
	case errors.Is(f, media.ErrFull):
		code = http.StatusInsufficientStorage
	case f.Code == fault.TooLarge:
		code = http.StatusRequestEntityTooLarge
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
	return written, tusError(ctx, err)
}

func (u *tusUpload) FinishUpload(ctx context.Context) error {
	return tusError(ctx, u.store.uploads.Finish(ctx, callOf(ctx, "", nil), u.transfer))
}

func (u *tusUpload) Terminate(ctx context.Context) error {
	return tusError(ctx, u.store.uploads.Cancel(ctx, callOf(ctx, "", nil), u.transfer.ID))
}

// GetReader is never called, since downloads are off. A file is read through its archive.
func (*tusUpload) GetReader(context.Context) (io.ReadCloser, error) {
	return nil, tusd.ErrNotImplemented
}
