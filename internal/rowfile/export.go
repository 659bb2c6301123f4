package rowfile

import (
	"io"
	"iter"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// Export writes the pages of a list as they come, and returns how many archives they held.
func Export(w io.Writer, format Format, pages iter.Seq2[*apiv1.ListArchivesResponse, error]) (archives int, err error) {
	out := NewWriter(w, format)
	for page, err := range pages {
		if err != nil {
			return archives, err
		}
		for _, a := range page.GetArchives() {
			if err := out.Write(a); err != nil {
				return archives, err
			}
			archives++
		}
	}
	return archives, out.Flush()
}
