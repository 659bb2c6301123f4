package s3

import (
	"context"
	"errors"
	"io"
	"strconv"
	"strings"

	"github.com/minio/minio-go/v7"

	"github.com/gaojian/gaojian/media"
)

// A tail is an object with the first bytes of a part. It is named by the offset
// at which it ends, so a late request cannot replace a longer one with its own.

func (s *Store) tailPrefix(o media.Object) string { return s.prefix + "tails/" + o.ID.String() + "-" }

func (s *Store) tailKey(o media.Object, end int64) string {
	return s.tailPrefix(o) + strconv.FormatInt(end, 10)
}

// tails returns where each of an upload's tails ends.
func (s *Store) tails(ctx context.Context, o media.Object) (ends []int64, err error) {
	for object := range s.client.ListObjectsIter(ctx, s.bucket, minio.ListObjectsOptions{Prefix: s.tailPrefix(o), Recursive: true}) {
		if object.Err != nil {
			return nil, explain(object.Err)
		}
		if end, err := strconv.ParseInt(strings.TrimPrefix(object.Key, s.tailPrefix(o)), 10, 64); err == nil {
			ends = append(ends, end)
		}
	}
	return ends, ctx.Err()
}

func (s *Store) readTail(ctx context.Context, o media.Object, end int64, into io.Writer) error {
	body, _, _, err := s.client.GetObject(ctx, s.bucket, s.tailKey(o, end), minio.GetObjectOptions{})
	if err = explain(err); errors.Is(err, media.ErrMissing) {
		return media.ErrOffset
	} else if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.CopyN(into, body, end%partSize(o))
	return explain(err)
}

// removeTails deletes the tails that end before an offset.
func (s *Store) removeTails(ctx context.Context, o media.Object, before int64) error {
	ends, err := s.tails(ctx, o)
	for _, end := range ends {
		if err == nil && end < before {
			err = s.remove(ctx, s.tailKey(o, end))
		}
	}
	return err
}
