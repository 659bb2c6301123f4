package media

import (
	"cmp"
	"io"
	"strings"

	"github.com/gabriel-vasile/mimetype"
)

// Type is the MIME type as which a file is served.
type Type string

// Unknown is the type of whatever is not in the list below. A browser only ever downloads it.
const Unknown Type = "application/octet-stream"

// extensions has every Type. A browser runs none of them as a page or a script, which is why SVG is absent.
var extensions = map[Type]string{
	"video/mp4": ".mp4", "video/webm": ".webm", "video/quicktime": ".mov", "video/x-matroska": ".mkv", "video/x-m4v": ".m4v",
	"video/x-msvideo": ".avi", "video/x-flv": ".flv", "video/mpeg": ".mpg", "video/ogg": ".ogv", "video/3gpp": ".3gp",
	"audio/mpeg": ".mp3", "audio/mp4": ".m4a", "audio/ogg": ".ogg", "audio/flac": ".flac", "audio/wav": ".wav",
	"image/jpeg": ".jpg", "image/png": ".png", "image/gif": ".gif", "image/webp": ".webp", "image/avif": ".avif",
	Unknown: ".bin",
}

// TypeOf tells a file's type by its first bytes. What its sender calls it counts for nothing.
func TypeOf(file io.Reader) (Type, error) {
	detected, err := mimetype.DetectReader(file)
	for ; err == nil && detected != nil; detected = detected.Parent() {
		for t := range extensions {
			if detected.Is(string(t)) {
				return t, nil
			}
		}
	}
	return Unknown, err
}

// IsImage reports whether the file can be a cover.
func (t Type) IsImage() bool { return strings.HasPrefix(string(t), "image/") }

func (t Type) extension() string { return cmp.Or(extensions[t], extensions[Unknown]) }
