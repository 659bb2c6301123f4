package rowfile

import (
	"errors"
	"iter"

	apiv1 "github.com/gaojian/gaojian/api/v1"
)

// RowSource is a call of ExportArchives.
type RowSource func(*apiv1.ExportArchivesRequest) (*apiv1.ExportArchivesResponse, error)

// Export writes the archives of a list's pages as they come, and returns how many it wrote. The list only
// chooses them. It can be behind, and shows one revision and one state, so each row comes from the source.
func Export(out *Writer, pages iter.Seq2[*apiv1.ListArchivesResponse, error], source RowSource) (archives int, err error) {
	for page, err := range pages {
		if err != nil {
			return archives, err
		}
		var aids []int64
		for _, a := range page.GetArchives() {
			aids = append(aids, a.GetAid())
		}
		for len(aids) > 0 {
			reply, err := source(&apiv1.ExportArchivesRequest{Aids: aids})
			if err != nil {
				return archives, err
			}
			if len(reply.GetRemainingAids()) >= len(aids) {
				return archives, errors.New("the server exported none of the archives that it was asked for")
			}
			for _, row := range reply.GetRows() {
				if err := out.Write(row); err != nil {
					return archives, err
				}
				archives++
			}
			aids = reply.GetRemainingAids()
		}
	}
	return archives, out.Flush()
}
