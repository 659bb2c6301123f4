package s3

import (
	"cmp"
	"context"
	"errors"
	"io"
	"math"
	"os"

	"github.com/minio/minio-go/v7"

	"github.com/gaojian/gaojian/media"
)

const (
	// S3 wants at least 5 MiB in every part but the last, and takes at most 10,000 parts.
	leastPart = 8 << 20
	mostParts = 10_000

	partsPerPage = 1000
)

// partSize is the length of every part of an upload but the last. Unfinished uploads depend on it, so it must not change.
func partSize(o media.Object) int64 { return max(leastPart, (o.Size+mostParts-1)/mostParts) }

// parts returns the stored parts up to the first that is absent, and where they end.
func (s *Store) parts(ctx context.Context, o media.Object) (parts []minio.CompletePart, end int64, err error) {
	for {
		page, err := s.client.ListObjectParts(ctx, s.bucket, s.keyOf(o.ID), string(o.Handle), len(parts), partsPerPage)
		if err != nil {
			return nil, 0, explain(err)
		}
		before := len(parts)
		for _, part := range page.ObjectParts {
			// Some servers list a part twice if it was sent twice.
			if part.PartNumber == len(parts)+1 && part.Size == min(partSize(o), o.Size-end) {
				parts, end = append(parts, minio.CompletePart{PartNumber: part.PartNumber, ETag: part.ETag}), end+part.Size
			}
		}
		if !page.IsTruncated || len(parts) == before {
			return parts, end, nil
		}
	}
}

// sealed reports whether the upload has become an object.
func (s *Store) sealed(ctx context.Context, o media.Object) (bool, error) {
	_, err := s.client.StatObject(ctx, s.bucket, s.keyOf(o.ID), minio.StatObjectOptions{})
	if err = explain(err); errors.Is(err, media.ErrMissing) {
		return false, nil
	}
	return err == nil, err
}

func (s *Store) Offset(ctx context.Context, o media.Object) (int64, error) {
	_, end, unlisted := s.parts(ctx, o)
	if end == 0 { // Servers differ in what they list for a multipart upload that has ended.
		if sealed, err := s.sealed(ctx, o); err != nil {
			return 0, err
		} else if sealed {
			return o.Size, nil
		}
	}
	if unlisted != nil {
		return 0, unlisted
	}
	tails, err := s.tails(ctx, o)
	offset := end
	for _, tail := range tails {
		if tail < end+partSize(o) {
			offset = max(offset, tail)
		}
	}
	return offset, err
}

func (s *Store) Append(ctx context.Context, o media.Object, offset int64, from io.Reader) (int64, error) {
	spool, remove, err := s.newSpool()
	if err != nil {
		return 0, explain(err)
	}
	defer remove()
	if offset%partSize(o) != 0 {
		if err := s.readTail(ctx, o, offset, spool); err != nil {
			return 0, err
		}
	}

	durable := offset
	for durable < o.Size {
		start := durable - durable%partSize(o)
		end := min(start+partSize(o), o.Size)
		read, unread := io.Copy(io.NewOffsetWriter(spool, durable-start), io.LimitReader(from, end-durable))
		spooled := io.NewSectionReader(spool, 0, durable+read-start)
		switch {
		case read == 0:
		case durable+read == end:
			_, err = s.client.PutObjectPart(ctx, s.bucket, s.keyOf(o.ID), string(o.Handle), int(start/partSize(o))+1, spooled, spooled.Size(), minio.PutObjectPartOptions{})
		default:
			_, err = s.client.PutObject(ctx, s.bucket, s.tailKey(o, durable+read), spooled, spooled.Size(), "", "", minio.PutObjectOptions{})
		}
		if err == nil {
			durable += read
		}
		if err = cmp.Or(err, unread); err != nil || durable < end {
			break
		}
	}
	if offset%partSize(o) != 0 && durable > offset {
		_ = s.removeTails(ctx, o, durable) // Seal and Remove try again.
	}
	return durable - offset, explain(err)
}

// newSpool returns a file for one part. Where the system allows, it has no name, and so does not outlive a kill.
func (s *Store) newSpool() (file *os.File, remove func(), err error) {
	if file, err = os.CreateTemp(s.spool, "part-*"); err != nil {
		return nil, nil, err
	}
	stillNamed := os.Remove(file.Name()) != nil
	return file, func() {
		_ = file.Close() // Nothing in it is needed any more.
		if stillNamed {
			_ = os.Remove(file.Name())
		}
	}, nil
}

func (s *Store) Seal(ctx context.Context, o media.Object) error {
	parts, end, err := s.parts(ctx, o)
	if err == nil && end != o.Size {
		err = media.ErrOffset
	} else if err == nil {
		_, err = s.client.CompleteMultipartUpload(ctx, s.bucket, s.keyOf(o.ID), string(o.Handle), parts, minio.PutObjectOptions{})
		err = explain(err)
	}
	if err != nil { // Another request may have sealed it.
		if sealed, _ := s.sealed(ctx, o); !sealed {
			return err
		}
	}
	return s.removeTails(ctx, o, math.MaxInt64)
}
