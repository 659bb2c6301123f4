package control

import (
	"context"
	"hash/crc32"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gaojian/gaojian/dbproxy/eventlog"
	"github.com/gaojian/gaojian/internal/sqldb"
)

// memberLease begins the name of a lease by which a holder says that it wants its part of a group.
const memberLease = "member/"

// groupOf returns the group of a lease named GROUP/SHARD, or "" for any other.
func groupOf(name string) string {
	group, last := path.Split(name)
	if _, err := strconv.ParseUint(last, 10, 8); err != nil || strings.HasPrefix(name, memberLease) || strings.HasPrefix(name, "job/") {
		return ""
	}
	return group
}

// quota returns how many of a group's shards are this holder's part. Every member
// works out the same parts, which differ by one at most and add up to all.
func (l *Leases) quota(group string, rows map[string]Lease, now eventlog.Time) int {
	members := []string{l.holder}
	for name, row := range rows {
		if name == memberLease+group+row.Holder && row.Holder != l.holder && row.live(now) {
			members = append(members, row.Holder)
		}
	}
	slices.Sort(members)
	// The hash rotates the ranks, so that the same members do not get the leftover shards of every group.
	rank := (slices.Index(members, l.holder) + int(crc32.ChecksumIEEE([]byte(group))>>1)) % len(members)
	return (l.control.shards + len(members) - 1 - rank) / len(members)
}

// grant decides which of the wanted leases this holder has from now on, and which
// of those it should give up. They stay its own until their work has stopped.
func (l *Leases) grant(wanted map[string]Token, rows map[string]Lease, now eventlog.Time) (granted map[string]Token, surplus []string) {
	granted = map[string]Token{}
	room := map[string]int{}
	names := slices.Sorted(maps.Keys(wanted))
	for _, name := range names {
		group := groupOf(name)
		if _, known := room[group]; !known && group != "" {
			room[group], granted[memberLease+group+l.holder] = l.quota(group, rows, now), 1
		}
		if row, token := rows[name], wanted[name]; token != 0 && row.Holder == l.holder && row.Token == token {
			granted[name] = token
			room[group]--
			if group != "" && room[group] < 0 {
				surplus = append(surplus, name)
			}
		}
	}
	for _, name := range names {
		row, group := rows[name], groupOf(name)
		if wanted[name] == 0 && (row.Holder == l.holder || !row.live(now)) && (group == "" || room[group] > 0) {
			granted[name] = row.Token + 1
			room[group]--
		}
	}
	return granted, surplus
}

// LeasesInForce returns the leases in force whose names begin with a prefix.
func (c *Control) LeasesInForce(ctx context.Context, prefix string) (leases []Lease, err error) {
	var now eventlog.Time
	err = c.db.Read(ctx, sqldb.Select(sqldb.Into(&now), "SELECT "+c.db.Now()+" FROM store"), selectLeases(func(lease Lease) {
		if lease.live(now) && strings.HasPrefix(lease.Name, prefix) {
			leases = append(leases, lease)
		}
	}))
	return leases, err
}
