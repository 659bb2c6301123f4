package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	"github.com/tus/tusd/v2/pkg/filestore"
	tusd "github.com/tus/tusd/v2/pkg/handler"
	"github.com/tus/tusd/v2/pkg/memorylocker"
	tuslog "golang.org/x/exp/slog"
	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/server"
)

func init() {
	register(scenario{name: "upload", unit: "MiB/s", target: 0.9, prepare: prepareUploads})
}

const uploadsAtOnce = 8

// tusdProgram is tusd on its own file store, with no tokens, no limits and no records. It never syncs a file.
var tusdProgram = newProgram("tusd", func(ctx context.Context, h host, _ struct{}) error {
	parts := tusd.NewStoreComposer()
	filestore.New(filepath.Join(h.DataDir, "media")).UseIn(parts)
	memorylocker.New().UseIn(parts)
	quiet := tuslog.New(tuslog.NewTextHandler(os.Stderr, &tuslog.HandlerOptions{Level: tuslog.LevelWarn}))
	handler := must(tusd.NewHandler(tusd.Config{BasePath: media.UploadsPath, StoreComposer: parts, Logger: quiet}))

	port := listen(ctx)
	front := &http.Server{Handler: http.StripPrefix(media.UploadsPath, handler)}
	context.AfterFunc(ctx, func() { _ = front.Close() })
	ok(json.NewEncoder(os.Stdout).Encode(server.Address{HTTP: port.Addr().String(), GRPC: port.Addr().String()}))
	if err := front.Serve(port); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
})

func prepareUploads(ctx context.Context, r *run) (ours, baseline side) {
	file := make([]byte, sized(r, 256, 16)<<20)
	must(rand.NewChaCha8([32]byte{byte(r.Seed)}).Read(file))
	g, alone := r.startGaojian(ctx, setup{}), tusdProgram.start(ctx, r, struct{}{})

	round := func(ctx context.Context, s *process) sample {
		return timed(uploadsAtOnce*len(file)>>20, func() {
			var sending errgroup.Group
			for mid := range uploadsAtOnce {
				sending.Go(func() error { return s.upload(ctx, mid+1, file) })
			}
			ok(sending.Wait())
		})
	}
	ours = g.measuring(func(ctx context.Context) sample { return round(ctx, g.process) })
	baseline = func(ctx context.Context) sample {
		measured := round(ctx, alone)
		// Otherwise the disk would write this round's files during our next one.
		syncing := timed(measured.ops, func() { syncFiles(filepath.Join(alone.dataDir, "media")) })
		measured.extra = map[string]float64{"once_synced": 1 / (1/measured.value + 1/syncing.value)}
		return measured
	}
	return ours, baseline
}

// upload creates an upload, and sends it in one request.
func (s *process) upload(ctx context.Context, mid int, file []byte) error {
	send := func(method, address string, body []byte, header http.Header) (http.Header, error) {
		req, err := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		req.Header = header
		header.Set("Tus-Resumable", "1.0.0")
		header.Set("Authorization", "Bearer "+s.tokens[auth.Gateway])
		header.Set(apiv1.MIDHeader, strconv.Itoa(mid))
		reply, err := http.DefaultClient.Do(req)
		if err != nil {
			return nil, err
		}
		defer reply.Body.Close()
		if reply.StatusCode >= http.StatusMultipleChoices {
			return nil, fmt.Errorf("%s of an upload: %s", method, reply.Status)
		}
		return reply.Header, nil
	}
	size := strconv.Itoa(len(file))
	created, err := send(http.MethodPost, s.address.URL()+media.UploadsPath, nil, http.Header{"Upload-Length": {size}})
	if err != nil {
		return err
	}
	sent, err := send(http.MethodPatch, created.Get("Location"), file, http.Header{"Upload-Offset": {"0"}, "Content-Type": {"application/offset+octet-stream"}})
	if err == nil && sent.Get("Upload-Offset") != size {
		return fmt.Errorf("%s of %s bytes were stored", sent.Get("Upload-Offset"), size)
	}
	return err
}

func syncFiles(directory string) {
	for _, entry := range must(os.ReadDir(directory)) {
		file := must(os.Open(filepath.Join(directory, entry.Name())))
		ok(errors.Join(file.Sync(), file.Close()))
	}
}
