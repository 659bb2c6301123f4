package control

import (
	"cmp"
	"context"

	"github.com/gaojian/gaojian/internal/sqldb"
)

// setting names a value that every instance must agree on. Its text is stored.
type setting string

const (
	flowsSetting       setting = "flows"        // the text of the production flows
	categoriesSetting  setting = "categories"   // absent until the first is added
	mediaSetting       setting = "media"        // absent until the first upload
	lineageSetting     setting = "lineage"      // absent unless the store was restored from another
	predecessorSetting setting = "predecessor"  // likewise
	passesEndedSetting setting = "passes-ended" // microseconds since the Unix epoch, in decimal
)

var settingsTable = sqldb.NewTable("settings", "name", "value")

// selectSetting leaves into as it is if the setting is absent.
func selectSetting[T any](name setting, into *T) sqldb.Query {
	return sqldb.Select(sqldb.Into(into), "SELECT value FROM settings WHERE name = ?", name)
}

// putSetting queues a setting's new value.
func putSetting[T ~string](tx *sqldb.Tx, name setting, value T) {
	tx.Upsert(settingsTable, name, []byte(value))
}

func (c *Control) set(ctx context.Context, name setting, value string) error {
	return c.write(ctx, func(tx *sqldb.Tx) error {
		putSetting(tx, name, value)
		return nil
	})
}

// Lineage is what a store has in common with the stores restored from its backups, and from theirs: the id of the first of them.
type Lineage StoreID

// Lineage returns the store's. A restore into the store changes it, so it is read on each call.
func (c *Control) Lineage(ctx context.Context) (Lineage, error) {
	var restored Lineage
	err := c.db.Read(ctx, selectSetting(lineageSetting, &restored))
	return cmp.Or(restored, Lineage(c.id)), err
}

// Predecessor returns the store whose backup this one was restored from, or "" if there is none.
func (c *Control) Predecessor(ctx context.Context) (id StoreID, err error) {
	err = c.db.Read(ctx, selectSetting(predecessorSetting, &id))
	return id, err
}

// Flows is the text of a store's production flows. Empty text means that every archive needs one review.
type Flows string

// Flows returns the store's flows, or nil if it was never given any.
func (c *Control) Flows(ctx context.Context) (flows *Flows, err error) {
	err = c.db.Read(ctx, selectSetting(flowsSetting, &flows))
	return flows, err
}

// SetFlows replaces the store's flows.
func (c *Control) SetFlows(ctx context.Context, flows Flows) error {
	return c.set(ctx, flowsSetting, string(flows))
}

// OfferFlows gives flows to a store that was never given any, and otherwise does nothing.
func (c *Control) OfferFlows(ctx context.Context, flows Flows) error {
	return c.insertIfAbsent(ctx, settingsTable, flowsSetting, []byte(flows))
}
