package api

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	gateway "github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"

	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy"
	"github.com/gaojian/gaojian/internal/fault"
	"github.com/gaojian/gaojian/migrations/backup"
)

const backupChunk = 1 << 20

// Backups returns the service that backs up and restores a store. Files to restore wait in the spool directory.
func Backups(store *dbproxy.Store, spool string) Service {
	return Service{
		Desc:   &apiv1.BackupService_ServiceDesc,
		Impl:   &backups{store: store, spool: spool},
		Routes: func(context.Context, *gateway.ServeMux, grpc.ClientConnInterface) error { return nil },
		Access: map[string]Access{"Backup": admins, "Restore": admins},
	}
}

type backups struct {
	apiv1.UnimplementedBackupServiceServer
	store *dbproxy.Store
	spool string
	// With one restore at a time, uploads hold one message in memory.
	restoring sync.Mutex
}

func (b *backups) Backup(req *apiv1.BackupRequest, stream apiv1.BackupService_BackupServer) error {
	var since *backup.Manifest
	if len(req.GetSince()) > 0 && json.Unmarshal(req.GetSince(), &since) != nil {
		return fault.BadField("since", "must be a backup's manifest")
	}
	return backup.Take(stream.Context(), b.store, since, chunkWriter{stream})
}

type chunkWriter struct {
	stream apiv1.BackupService_BackupServer
}

func (w chunkWriter) Write(data []byte) (int, error) {
	for chunk := range slices.Chunk(data, backupChunk) {
		if err := w.stream.Send(&apiv1.BackupChunk{Data: slices.Clone(chunk)}); err != nil {
			return 0, err
		}
	}
	return len(data), nil
}

func (b *backups) Restore(stream apiv1.BackupService_RestoreServer) error {
	if !b.restoring.TryLock() {
		return fault.New(fault.Conflict, "RESTORE_ACTIVE", "this instance is restoring already; wait for that to end")
	}
	defer b.restoring.Unlock()
	var (
		lost  *apiv1.LostShard
		names []string
		files []*os.File
	)
	defer func() {
		for _, file := range files {
			_, _ = file.Close(), os.Remove(file.Name())
		}
	}()
	for {
		part, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		if len(files) == 0 {
			lost = part.GetLost()
		}
		if part.GetFile() != "" || len(files) == 0 {
			file, err := os.CreateTemp(b.spool, "restore-*")
			if err != nil {
				return err
			}
			_ = os.Remove(file.Name()) // Where the system allows it, not even a crash then leaves the file.
			names, files = append(names, part.GetFile()), append(files, file)
		}
		if _, err := files[len(files)-1].Write(part.GetData()); err != nil {
			return fault.New(fault.Precondition, "NO_ROOM", "the server cannot keep the backup in its data directory; restore with --store instead").Because(err)
		}
	}

	checked := make([]*backup.File, len(files))
	for i, file := range files {
		var err error
		if checked[i], err = backup.Check(file, names[i]); err != nil {
			return err
		}
	}
	chain, err := backup.Link(checked)
	if err != nil {
		return err
	}
	era, err := chain.Restore(stream.Context(), b.store, lost)
	if err != nil {
		return err
	}
	// The caller goes on to list the lost changes. A salvage that fails raises an alarm and is tried again, and the restore stands.
	for _, shard := range b.store.Shards() {
		if lost == nil || int32(shard.Number()) == lost.GetShard() {
			_ = shard.AwaitSalvage(stream.Context(), era, dbproxy.NoWitness)
		}
	}
	return stream.SendAndClose(&apiv1.RestoreResponse{Era: int64(era)})
}
