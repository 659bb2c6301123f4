package control_test

import (
	"testing"
	"time"

	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
)

func TestTheCategoriesReceiptsExpire(t *testing.T) {
	testenv.EachEngine(t, func(t *testing.T, u sqldb.URL) {
		c, err := control.Open(t.Context(), control.Config{URL: u})
		testenv.OK(t, err)
		testenv.Close(t, c)
		for _, receipt := range []control.Receipt{{Key: "a", Life: time.Hour}, {Key: "b"}, {Key: "b"}, {Key: "a"}, {Key: "c", Life: time.Hour}} {
			time.Sleep(2 * time.Millisecond) // for the database's clock to move
			_, err := c.ChangeCategories(t.Context(), receipt, func(list control.Categories) (control.Categories, error) {
				return list + control.Categories(receipt.Key), nil
			})
			testenv.OK(t, err)
		}
		changes, err := c.Categories(t.Context())
		testenv.OK(t, err)
		testenv.Equal(t, "the changes that took effect", changes, "abbc")
		var kept int
		testenv.OK(t, c.DB().Read(t.Context(), sqldb.Select(sqldb.Into(&kept), "SELECT COUNT(*) FROM settings WHERE name LIKE 'category-receipt/%'")))
		testenv.Equal(t, "the receipts that are kept", kept, 2)
	})
}
