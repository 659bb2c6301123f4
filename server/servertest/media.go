package servertest

import (
	"bytes"
	"image"
	"image/png"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	"github.com/gaojian/gaojian/idgen"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/media"
	"github.com/gaojian/gaojian/media/transfer"
)

// Transfers returns a client that sends and fetches files with a caller's token. It gives up within seconds.
func (c *Client) Transfers(caller auth.Principal) *transfer.Client {
	c.t.Helper()
	root, err := url.Parse(c.address.URL())
	testenv.OK(c.t, err)
	return &transfer.Client{
		HTTP: &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}, Server: root,
		Header: http.Header{"Authorization": {"Bearer " + c.Token(caller)}}, Patience: 3 * time.Second,
	}
}

// Upload sends a file as a creator, and returns its name.
func (c *Client) Upload(mid idgen.MID, file []byte) string {
	c.t.Helper()
	id, err := c.Transfers(auth.Principal{Role: auth.Creator, MID: mid}).Upload(c.t.Context(), media.UploadsPath, Section(file))
	testenv.OK(c.t, err)
	return id.String()
}

// Section returns bytes as a transfer takes them.
func Section(file []byte) *io.SectionReader {
	return io.NewSectionReader(bytes.NewReader(file), 0, int64(len(file)))
}

// Video returns so many bytes that begin as an MP4 does, and go on at random from a seed. They do not play.
func Video(size int, seed byte) []byte {
	file := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(file) // It never fails.
	copy(file, "\x00\x00\x00\x18ftypisom\x00\x00\x02\x00isommp41")
	return file
}

// Image returns a tiny PNG.
func Image() []byte {
	var file bytes.Buffer
	_ = png.Encode(&file, image.NewGray(image.Rect(0, 0, 16, 9))) // A buffer takes it all.
	return file.Bytes()
}
