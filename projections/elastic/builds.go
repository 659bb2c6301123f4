package elastic

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	es "github.com/olivere/elastic/v7"

	"github.com/gaojian/gaojian/projections"
)

// IndexTemplate is the settings and mappings of a new index.
//
// Every character is a token, so a phrase is a substring. A list reads archives from
// doc values, which costs half as much as decompressing and parsing their sources.
// Periodic refreshes start when the index is served. The index forgets a deleted document's
// version at once, because only a repair deletes, and its aim is to get rid of a wrong version.
//
//go:embed index.json
var IndexTemplate string

// object is a JSON object in the cluster's request language.
type object map[string]any

// Source implements es.Query, for queries that the client would spell in ways that newer clusters refuse.
func (o object) Source() (any, error) { return o, nil }

func (e *Engine) index(build projections.Build) string { return fmt.Sprintf("%s-%d", e.name, build) }

// writeAlias is the alias that a build is written through while it is current or next.
// Writes demand an alias, or the cluster would make a bare index in place of a deleted one.
func (e *Engine) writeAlias(build projections.Build) string { return e.index(build) + "-inlet" }

// indexAlias is an alias on a build's index.
type indexAlias struct {
	alias string
	build projections.Build
}

func (e *Engine) aliases(b projections.Builds) map[indexAlias]bool {
	all := map[indexAlias]bool{}
	for _, h := range []indexAlias{
		{e.name, b.Served},
		{e.name + "-current", b.Current},
		{e.name + "-next", b.Next},
		{e.writeAlias(b.Current), b.Current},
		{e.writeAlias(b.Next), b.Next},
	} {
		if h.build != 0 {
			all[h] = true
		}
	}
	return all
}

// survey returns the roles, and every build that has an index.
func (e *Engine) survey(ctx context.Context) (roles projections.Builds, all []projections.Build, err error) {
	found, err := e.client.Aliases().Index(e.name + "-*").Do(ctx)
	if err != nil {
		return roles, nil, classify(err)
	}
	for name, index := range found.Indices {
		number, err := strconv.ParseInt(strings.TrimPrefix(name, e.name+"-"), 10, 32)
		if err != nil {
			continue // not one of ours
		}
		build := projections.Build(number)
		all = append(all, build)
		for alias, role := range map[string]*projections.Build{e.name: &roles.Served, e.name + "-current": &roles.Current, e.name + "-next": &roles.Next} {
			if index.HasAlias(alias) {
				*role = build
			}
		}
	}
	return roles, all, nil
}

// Builds implements projections.Model.
func (e *Engine) Builds(ctx context.Context) (projections.Builds, error) {
	roles, _, err := e.survey(ctx)
	return roles, err
}

// Arrange implements projections.Model. Each alias marks its index as the one for
// writes, and the cluster refuses two of those: so of two racing calls, one fails.
func (e *Engine) Arrange(ctx context.Context, from, to projections.Builds) error {
	unchanged := func() error {
		now, err := e.Builds(ctx)
		if err == nil && now != from {
			return projections.ErrOvertaken
		}
		return err
	}
	if err := unchanged(); err != nil {
		return err
	}
	err := e.arrange(ctx, from, to)
	if err != nil && errors.Is(unchanged(), projections.ErrOvertaken) {
		return projections.ErrOvertaken
	}
	return err
}

func (e *Engine) arrange(ctx context.Context, from, to projections.Builds) error {
	had, wanted := e.aliases(from), e.aliases(to)
	for _, build := range []projections.Build{to.Current, to.Next} {
		if build != 0 && !from.Has(build) {
			return e.create(ctx, build, wanted)
		}
	}
	if to.Served != from.Served && to.Served != 0 {
		if _, err := e.client.IndexPutSettings(e.index(to.Served)).BodyJson(object{"refresh_interval": "1s"}).Do(ctx); err != nil {
			return classify(err)
		}
		if err := e.refresh(ctx, to.Served); err != nil {
			return err
		}
	}

	change := e.client.Alias()
	for h := range had {
		if !wanted[h] {
			change.Remove(e.index(h.build), h.alias)
		}
	}
	for h := range wanted {
		if !had[h] {
			change.Action(es.NewAliasAddAction(h.alias).Index(e.index(h.build)).IsWriteIndex(true))
		}
	}
	_, err := change.Do(ctx)
	return classify(err)
}

// create makes a build's index together with its aliases, so that Sweep never finds it without a role.
func (e *Engine) create(ctx context.Context, build projections.Build, aliases map[indexAlias]bool) error {
	var body map[string]object
	if err := json.Unmarshal([]byte(IndexTemplate), &body); err != nil {
		return err
	}
	body["settings"]["number_of_shards"], body["aliases"] = e.indexShards, object{}
	for h := range aliases {
		if h.build == build {
			body["aliases"][h.alias] = object{"is_write_index": true}
		}
	}
	_, err := e.client.CreateIndex(e.index(build)).BodyJson(body).Do(ctx)
	return classify(err)
}

// Sweep implements projections.Model.
func (e *Engine) Sweep(ctx context.Context) (more bool, err error) {
	return false, e.deleteIndexes(ctx, func(roles projections.Builds, build projections.Build) bool { return !roles.Has(build) })
}

// Drop deletes all of the store's indexes.
func (e *Engine) Drop(ctx context.Context) error {
	return e.deleteIndexes(ctx, func(projections.Builds, projections.Build) bool { return true })
}

func (e *Engine) deleteIndexes(ctx context.Context, unwanted func(projections.Builds, projections.Build) bool) error {
	roles, all, err := e.survey(ctx)
	for _, build := range all {
		if unwanted(roles, build) {
			if _, err := e.client.DeleteIndex(e.index(build)).Do(ctx); err != nil && !es.IsNotFound(err) {
				return classify(err)
			}
		}
	}
	return err
}

// refresh makes everything that a build has acknowledged searchable.
func (e *Engine) refresh(ctx context.Context, build projections.Build) error {
	result, err := e.client.Refresh(e.index(build)).Do(ctx)
	if err != nil {
		return classify(err)
	}
	// A replica that is not assigned counts in the total, but answers no search.
	if result.Shards == nil || result.Shards.Failed > 0 {
		return whole(result.Shards, false)
	}
	return nil
}
