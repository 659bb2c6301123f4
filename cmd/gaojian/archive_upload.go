package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/dustin/go-humanize"
	"github.com/schollz/progressbar/v3"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/media/transfer"
)

var errFileChanged = errors.New("the file changed while it was being sent; run the command again once it is complete")

// localFile is a file to upload, and the field that is to get the upload's name.
type localFile struct {
	path    string
	name    *string
	isCover bool
}

func (f localFile) check() error {
	switch info, err := os.Stat(f.path); {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fmt.Errorf("%s is not a plain file", f.path)
	case info.Size() == 0:
		return fmt.Errorf("%s is empty", f.path)
	}
	file, err := os.Open(f.path)
	if err != nil {
		return err
	}
	defer file.Close()
	kind, err := media.TypeOf(file)
	if err == nil && f.isCover && !kind.IsImage() {
		err = fmt.Errorf("%s is not a JPEG, PNG, GIF, WebP or AVIF image", f.path)
	}
	return err
}

// withUploads uploads files for a creator, and then makes the change that uses them.
func (m mutation) withUploads(e *env, mid int64, files []localFile, change func() error) error {
	if len(files) == 0 {
		return change()
	}
	for _, file := range files { // A slip in the last path must not show only after hours.
		if err := file.check(); err != nil {
			return err
		}
	}
	conn, err := m.connect(e, auth.Principal{Role: auth.Gateway})
	if err != nil {
		return err
	}
	client, err := conn.files(e, mid)
	if err != nil {
		return err
	}
	journal, err := transfer.OpenJournal(m.RequestID)
	if err != nil {
		fmt.Fprintln(e.stderr, "Running this command again will upload the files anew:", printable(err.Error()))
	}
	for _, file := range files {
		id, err := uploadFile(e, client, journal, file.path)
		if err != nil {
			return fmt.Errorf("upload %s: %w", file.path, err)
		}
		*file.name = id.String()
	}
	// A request id is accepted again only with the same uploads, so those stay in the journal.
	if err = change(); err == nil && m.RequestID == "" {
		journal.Forget()
	}
	return err
}

func uploadFile(e *env, client *transfer.Client, journal *transfer.Journal, path string) (media.ID, error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	before, err := file.Stat()
	if err != nil {
		return 0, err
	}
	whole, shown := io.NewSectionReader(file, 0, before.Size()), printable(before.Name())
	id, offset, err := journal.FindOrCreate(e, client, whole)
	if err != nil {
		return 0, err
	}
	switch size := humanize.IBytes(uint64(whole.Size())); offset {
	case 0:
		fmt.Fprintf(e.stderr, "Uploading %s, %s.\n", shown, size)
	case whole.Size():
		fmt.Fprintf(e.stderr, "%s has been uploaded already.\n", shown)
	default:
		fmt.Fprintf(e.stderr, "Resuming %s after %s of %s.\n", shown, humanize.IBytes(uint64(offset)), size)
	}

	// The bar has one byte to spare, since a full one stays full even if the last bytes must be sent again.
	bar := e.progress(whole.Size()+1, shown, progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true))
	err = client.Send(e, id, whole, func(offset int64) { _ = bar.Set64(offset) }) // The upload does not depend on its bar.
	_ = bar.Finish()
	after, statErr := file.Stat()
	if statErr != nil || after.Size() != before.Size() || !after.ModTime().Equal(before.ModTime()) {
		journal.ForgetUpload(id)
		return 0, errFileChanged
	}
	return id, err
}
