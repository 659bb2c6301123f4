// Package s3 is the media.Store in a bucket of S3, or of a server that speaks its protocol.
//
// An unfinished upload is a multipart upload, with a tail object for the bytes that do not fill a part yet. Each part covers
// a fixed range of the file, so two requests that overlap store the same parts, and no lock is needed. Sealing ends
// the multipart upload, after which the server refuses any late part.
//
// tusd's own S3 store is not used: it sends parts out of order and adds up their sizes, so a kill can leave a hole in the file.
package s3

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"net/http"
	"strings"
	"syscall"

	"github.com/minio/minio-go/v7"

	"github.com/gaojian/gaojian/media"
)

// Store implements media.Store.
type Store struct {
	client    *minio.Core
	transport *http.Transport
	bucket    string
	prefix    string // empty, or ending in a slash
	spool     string
}

func (s *Store) keyOf(id media.ID) string { return s.prefix + "files/" + id.String() }

func (s *Store) Begin(ctx context.Context, id media.ID, _ int64) (media.Handle, error) {
	handle, err := s.client.NewMultipartUpload(ctx, s.bucket, s.keyOf(id), minio.PutObjectOptions{ContentType: string(media.Unknown)})
	return media.Handle(handle), explain(err)
}

func (s *Store) Open(ctx context.Context, id media.ID) (io.ReadSeekCloser, error) {
	object, err := s.client.Client.GetObject(ctx, s.bucket, s.keyOf(id), minio.GetObjectOptions{})
	if err != nil {
		return nil, explain(err)
	}
	if _, err := object.Stat(); err != nil { // GetObject makes no request.
		_ = object.Close() // It was only read.
		return nil, explain(err)
	}
	return object, nil
}

func (s *Store) Remove(ctx context.Context, o media.Object) error {
	err := explain(s.client.AbortMultipartUpload(ctx, s.bucket, s.keyOf(o.ID), string(o.Handle)))
	if err != nil && !errors.Is(err, media.ErrMissing) {
		return err
	}
	return cmp.Or(s.removeTails(ctx, o, math.MaxInt64), s.remove(ctx, s.keyOf(o.ID)))
}

func (s *Store) remove(ctx context.Context, key string) error {
	if err := explain(s.client.RemoveObject(ctx, s.bucket, key, minio.RemoveObjectOptions{})); !errors.Is(err, media.ErrMissing) {
		return err
	}
	return nil
}

func (s *Store) List(ctx context.Context, after media.ID, limit int) (found []media.Object, err error) {
	prefix := s.prefix + "files/"
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: prefix, StartAfter: s.keyOf(after), Recursive: true}) {
		if object.Err != nil {
			return nil, explain(object.Err)
		}
		if id, ours := media.ParseName(strings.TrimPrefix(object.Key, prefix)); ours {
			found = append(found, media.Object{ID: id, Size: object.Size})
		}
		if len(found) == limit {
			break
		}
	}
	return found, ctx.Err() // The listing ends in silence when its context does.
}

func (s *Store) Label(ctx context.Context, offered media.Label) (media.Label, error) {
	const longest = 1 << 10
	key := s.prefix + media.LabelFile
	if offered != "" {
		var ifAbsent minio.PutObjectOptions
		ifAbsent.SetMatchETagExcept("*")
		_, err := s.client.Client.PutObject(ctx, s.bucket, key, strings.NewReader(string(offered)), int64(len(offered)), ifAbsent)
		if err != nil && minio.ToErrorResponse(err).StatusCode != http.StatusPreconditionFailed {
			return "", explain(err)
		}
	}
	body, _, _, err := s.client.GetObject(ctx, s.bucket, key, minio.GetObjectOptions{})
	if err = explain(err); errors.Is(err, media.ErrMissing) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, longest))
	return media.Label(bytes.TrimSpace(text)), explain(err)
}

// explain turns the client's error into one of media's faults.
func explain(err error) error {
	switch reply := minio.ToErrorResponse(err); {
	case err == nil:
		return nil
	case reply.Code == minio.NoSuchKey, reply.Code == minio.NoSuchUpload:
		return media.ErrMissing.Because(err)
	case reply.StatusCode == http.StatusInsufficientStorage, errors.Is(err, syscall.ENOSPC):
		return media.ErrFull.Because(err)
	default:
		return media.ErrUnavailable.Because(err)
	}
}
