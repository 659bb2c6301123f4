package media_test

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"math/rand/v2"
	"net/url"
	"slices"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/media/disk"
	"github.com/gaojian/gaojian/media/s3"
	"github.com/gaojian/gaojian/media/s3/s3test"
)

const mib = 1 << 20

// eachStore runs a test of the contract of media.Store on both.
func eachStore(t *testing.T, test func(*testing.T, media.Store)) {
	t.Helper()
	t.Parallel()
	t.Run("disk", func(t *testing.T) { t.Parallel(); test(t, disk.New(t.TempDir())) })
	t.Run("s3", func(t *testing.T) {
		t.Parallel()
		u, err := url.Parse(s3test.New(t).URL())
		testenv.OK(t, err)
		store, err := s3.Open(u, t.TempDir())
		testenv.OK(t, err)
		testenv.Close(t, store)
		test(t, store)
	})
}

func randomBytes(size int, seed byte) []byte {
	file := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(file)
	return file
}

func begin(t *testing.T, store media.Store, size int) media.Object {
	t.Helper()
	o := media.Object{ID: media.NewID(), Size: int64(size)}
	var err error
	o.Handle, err = store.Begin(t.Context(), o.ID, o.Size)
	testenv.OK(t, err)
	return o
}

func offsetOf(t *testing.T, store media.Store, o media.Object) int64 {
	t.Helper()
	offset, err := store.Offset(t.Context(), o)
	testenv.OK(t, err)
	return offset
}

func send(t *testing.T, store media.Store, o media.Object, offset int64, piece []byte) {
	t.Helper()
	written, err := store.Append(t.Context(), o, offset, bytes.NewReader(piece))
	testenv.OK(t, err)
	testenv.Equal(t, "the bytes written", written, min(int64(len(piece)), o.Size-offset))
}

func wantFile(t *testing.T, store media.Store, id media.ID, want []byte) {
	t.Helper()
	file, err := store.Open(t.Context(), id)
	testenv.OK(t, err)
	defer file.Close()
	got, err := io.ReadAll(file)
	testenv.OK(t, err)
	if !bytes.Equal(got, want) {
		t.Fatalf("the file's %d bytes are not the %d that were sent", len(got), len(want))
	}
}

func TestAFileIsTheSameHoweverItIsCutUp(t *testing.T) {
	eachStore(t, func(t *testing.T, store media.Store) {
		for seed, size := range []int{1, 8 * mib, 8*mib + 1, 19 * mib} {
			random, file, o := rand.New(rand.NewPCG(uint64(seed), 0)), randomBytes(size, byte(seed)), begin(t, store, size)
			for offset := 0; offset < size; {
				testenv.Equal(t, "the offset", offsetOf(t, store, o), int64(offset))
				toBoundary := 8*mib - offset%(8*mib)
				end := min(size, offset+[]int{0, 1, random.IntN(3 * mib), toBoundary, toBoundary + 1}[random.IntN(5)])
				send(t, store, o, int64(offset), file[offset:end])
				offset = end
			}
			for range 2 {
				testenv.Equal(t, "the last offset", offsetOf(t, store, o), o.Size)
				testenv.OK(t, store.Seal(t.Context(), o))
			}
			wantFile(t, store, o.ID, file)
		}
	})
}

func TestBytesPastTheSizeAreNotRead(t *testing.T) {
	eachStore(t, func(t *testing.T, store media.Store) {
		o := begin(t, store, 3)
		send(t, store, o, 0, []byte("abcdef"))
		testenv.OK(t, store.Seal(t.Context(), o))
		wantFile(t, store, o.ID, []byte("abc"))
	})
}

// A creator could otherwise hold a request open, have the file approved, and then change it.
func TestARequestThatWasHeldOpenCannotChangeAFinishedFile(t *testing.T) {
	eachStore(t, func(t *testing.T, store media.Store) {
		file, o := randomBytes(9*mib, 1), begin(t, store, 9*mib)
		held, feed := io.Pipe()
		late := make(chan error, 1)
		go func() {
			_, err := store.Append(t.Context(), o, 0, held)
			late <- errors.Join(err, held.Close())
		}()
		_, err := feed.Write(file[:mib])
		testenv.OK(t, err)

		testenv.Eventually(t, func() error {
			offset := offsetOf(t, store, o)
			_, err := store.Append(t.Context(), o, offset, bytes.NewReader(file[offset:]))
			return err
		})
		testenv.OK(t, store.Seal(t.Context(), o))

		_, _ = feed.Write(randomBytes(8*mib, 2)) // It fails once the request has given up.
		testenv.OK(t, feed.Close())
		if <-late == nil {
			t.Error("the late request was not refused")
		}
		wantFile(t, store, o.ID, file)
	})
}

func TestRequestsThatRaceStoreTheFileOnce(t *testing.T) {
	eachStore(t, func(t *testing.T, store media.Store) {
		file, o := randomBytes(17*mib, 3), begin(t, store, 17*mib)
		var racing errgroup.Group
		for i := range 3 {
			racing.Go(func() error {
				for {
					offset, err := store.Offset(t.Context(), o)
					if err != nil || offset == o.Size {
						return err
					}
					_, err = store.Append(t.Context(), o, offset, bytes.NewReader(file[offset:min(o.Size, offset+int64(i+2)*mib)]))
					if err != nil && !errors.Is(err, media.ErrOffset) {
						return err
					}
				}
			})
		}
		testenv.OK(t, racing.Wait())
		testenv.OK(t, store.Seal(t.Context(), o))
		wantFile(t, store, o.ID, file)
	})
}

func TestListingAndRemoving(t *testing.T) {
	eachStore(t, func(t *testing.T, store media.Store) {
		var stored []media.Object
		for size := 1; size <= 5; size++ {
			o := begin(t, store, size)
			send(t, store, o, 0, make([]byte, size))
			testenv.OK(t, store.Seal(t.Context(), o))
			stored = append(stored, o)
		}
		slices.SortFunc(stored, func(a, b media.Object) int { return cmp.Compare(a.ID, b.ID) })
		unfinished := begin(t, store, 10)
		send(t, store, unfinished, 0, []byte("abc"))
		for range 2 {
			testenv.OK(t, store.Remove(t.Context(), unfinished))
			testenv.OK(t, store.Remove(t.Context(), stored[2]))
		}
		_, err := store.Open(t.Context(), stored[2].ID)
		testenv.Is(t, err, media.ErrMissing)

		sameFile := func(a, b media.Object) bool { return a.ID == b.ID && a.Size == b.Size }
		for _, c := range []struct {
			after media.ID
			limit int
			want  []media.Object
		}{{0, 10, slices.Concat(stored[:2], stored[3:])}, {stored[0].ID, 2, []media.Object{stored[1], stored[3]}}, {stored[4].ID, 10, nil}} {
			listed, err := store.List(t.Context(), c.after, c.limit)
			testenv.OK(t, err)
			if !slices.EqualFunc(listed, c.want, sameFile) {
				t.Errorf("after %v there are %v, want %v", c.after, listed, c.want)
			}
		}
	})
}

func TestTheFirstLabelStays(t *testing.T) {
	eachStore(t, func(t *testing.T, store media.Store) {
		for _, c := range [][2]media.Label{{"", ""}, {"first", "first"}, {"second", "first"}, {"", "first"}} {
			label, err := store.Label(t.Context(), c[0])
			testenv.OK(t, err)
			testenv.Equal(t, "the label after an offer of "+string(c[0]), label, c[1])
		}
	})
}
