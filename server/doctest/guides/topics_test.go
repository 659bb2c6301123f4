package guides_test

import (
	"testing"

	"github.com/gaojian/gaojian/server/doctest"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestTopics(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/topics.md")
	g.Export("GAOJIAN_SHARDS", "2")
	g.Sh("gaojian serve --demo")
	g.Through("topics list").Want("GAOJIAN_ARCHIVE_PUBLIC_V1")
	g.Through("topics tail").Want(`^(.*archive\.\w+ +BV\w{10}.*\n){3}$`)
	g.Start("while page=").Want(`archive.opened BV\w{10} \S`)
	g.Start("examples/consumer").Want(`index  BV\w{10}`)
	g.Through("gaojian groups").Want(`search +archive.public.v1`)
	g.Through("groups replay").Want("Replayed 0")
	g.Through("groups reset").Want("from beginning")
	g.Through("topics take-over").Want("already")

	outside := servertest.NATS(t)
	g.Replace("nats://gaojian:PASSWORD@n1:4222,nats://gaojian:PASSWORD@n2:4222", outside)
	g.Through("--broker")
	g.Sh("gaojian groups; gaojian topics list").Want(outside)
}
