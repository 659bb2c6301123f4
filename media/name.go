// Package media is uploaded files: their names, their types, and the store that holds their bytes.
//
// It knows no creators and no archives. Whose a file is, and for how long it is kept, is decided in command/upload.
// A stored file only ever grows at its end, up to the size that it began with, so a finished one never changes.
package media

import (
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"math"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/gaojian/gaojian/idgen"
)

// ID is the number of an upload. It is random, so nobody finds an upload without being told of it.
type ID int64

// MaxID is the highest ID.
const MaxID ID = math.MaxInt64

// The paths on the server's HTTP address at which files are sent, and read.
const (
	UploadsPath = "/v1/uploads"
	FilesPath   = "/v1/media"
)

const namePrefix = "up_"

// NewID returns a random ID.
func NewID() ID {
	var random [8]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return max(ID(binary.BigEndian.Uint64(random[:])>>1), 1)
}

// String returns the upload's name, such as up_3f9c0a17d2b84e65. Names sort as their ids do.
func (id ID) String() string { return fmt.Sprintf("%s%016x", namePrefix, int64(id)) }

// ParseName is the inverse of ID.String. It reports false for any other text.
func ParseName(name string) (ID, bool) {
	digits, prefixed := strings.CutPrefix(name, namePrefix)
	if !prefixed {
		return 0, false
	}
	number, err := strconv.ParseInt(digits, 16, 64)
	if id := ID(number); err == nil && id > 0 && id.String() == name {
		return id, true
	}
	return 0, false
}

// Find is ParseName that also takes the address at which the upload was sent, and any at which it is served.
func Find(text string) (ID, bool) {
	if !strings.Contains(text, namePrefix) {
		return 0, false
	}
	u, err := url.Parse(text)
	if err != nil {
		return 0, false
	}
	switch directory, file := path.Split(u.Path); {
	case directory == "":
		return ParseName(text)
	case directory == UploadsPath+"/":
		return ParseName(file)
	case strings.HasPrefix(directory, FilesPath+"/"):
		return ParseName(strings.TrimSuffix(file, path.Ext(file)))
	default:
		return 0, false
	}
}

// URL returns the path at which an archive's file is served. Who may read it depends on the archive.
func URL(aid idgen.AID, id ID, t Type) string {
	return FilesPath + "/" + aid.BVID() + "/" + id.String() + t.extension()
}

// ParseFile reads the last segment of a URL's path.
func ParseFile(file string) (ID, Type, bool) {
	extension := path.Ext(file)
	id, named := ParseName(strings.TrimSuffix(file, extension))
	for t, known := range extensions {
		if known == extension {
			return id, t, named
		}
	}
	return 0, "", false
}
