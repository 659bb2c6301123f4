package control

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// Categories is the encoded list of a store's categories. It is empty if the store was never given any.
type Categories string

// Categories returns the store's.
func (c *Control) Categories(ctx context.Context) (list Categories, err error) {
	err = c.db.Read(ctx, selectSetting(categoriesSetting, &list))
	return list, err
}

// SetCategories replaces the store's categories.
func (c *Control) SetCategories(ctx context.Context, list Categories) error {
	return c.set(ctx, categoriesSetting, string(list))
}

// Receipt makes a change of the categories take effect once.
type Receipt struct {
	Key    string // at most 32 characters
	Digest string // of the request's body
	Life   time.Duration
}

// Each receipt is a setting, whose name is this prefix and its key. Its value is when it expires, a space, and its digest.
const categoryReceiptPrefix = "category-receipt/"

// sortable spells a time so that texts compare as their times do.
func sortable(t eventlog.Time) string { return fmt.Sprintf("%020d", int64(t)) }

// ChangeCategories stores what change makes of the categories, together with a receipt. Changes take turns, so each sees the last.
// If a receipt has that key already, nothing changes. Either way, it returns the digest of the receipt that is stored.
func (c *Control) ChangeCategories(ctx context.Context, receipt Receipt, change func(Categories) (Categories, error)) (digest string, err error) {
	name := setting(categoryReceiptPrefix + receipt.Key)
	err = c.write(ctx, func(tx *sqldb.Tx) error {
		var (
			now     eventlog.Time
			list    Categories
			earlier string
		)
		if err := tx.Read(ctx, c.lockStore(&now), selectSetting(categoriesSetting, &list), selectSetting(name, &earlier)); err != nil {
			return err
		}
		if expires, stored, found := strings.Cut(earlier, " "); found && expires > sortable(now) {
			digest = stored
			return nil
		}
		list, err := change(list)
		if err != nil {
			return err
		}
		digest = receipt.Digest
		tx.Queue("DELETE FROM settings WHERE name LIKE ? AND value < ?", categoryReceiptPrefix+"%", []byte(sortable(now)))
		putSetting(tx, categoriesSetting, list)
		putSetting(tx, name, sortable(now.Add(receipt.Life))+" "+digest)
		return nil
	})
	return digest, err
}
