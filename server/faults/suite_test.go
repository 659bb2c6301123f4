package faults_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/gaojian/gaojian/api/auth"
	apiv1 "github.com/gaojian/gaojian/api/v1"
	"github.com/gaojian/gaojian/dbproxy/control"
	"github.com/gaojian/gaojian/internal/sqldb"
	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/projections/elastic/elastictest"
	"github.com/gaojian/gaojian/server/servertest"
)

const (
	pastALease = control.LeaseTTL + time.Second
	aWhile     = time.Second
)

// cluster is three instances. Each has a link of its own to the first MySQL
// server, which has the control database and the shards, and they share the other links.
type cluster struct {
	*workload
	random    *rand.Rand
	control   *control.Control // with no link in between
	links     []*testenv.Proxy
	shared    map[string]*testenv.Proxy
	elsewhere string // a database on the second MySQL server
	moves     int
}

var faults = []struct {
	name   string
	inject func(c *cluster, victim int)
}{
	{"kill -9", func(c *cluster, victim int) {
		c.instances[victim].Kill()
		c.await(30)
		c.instances[victim].Restart()
	}},
	{"SIGSTOP past a lease", func(c *cluster, victim int) {
		c.instances[victim].Pause()
		time.Sleep(pastALease)
		c.instances[victim].Resume()
	}},
	{"one instance cut off from MySQL", func(c *cluster, victim int) { cut(pastALease, c.links[victim]) }},
	{"all cut off from MySQL", func(c *cluster, _ int) { cut(aWhile, append(c.links, c.shared["mysql2"], c.shared["public"])...) }},
	{"search and the broker cut off", func(c *cluster, _ int) { cut(aWhile, c.shared["search"], c.shared["broker"]) }},
	{"slow links", func(c *cluster, victim int) {
		for _, link := range []*testenv.Proxy{c.links[victim], c.shared["search"], c.shared["broker"], c.shared["public"]} {
			link.Delay(time.Duration(20+c.random.IntN(200)) * time.Millisecond)
			defer link.Delay(0)
		}
		time.Sleep(2 * aWhile)
	}},
	{"commits whose replies are lost", func(c *cluster, _ int) {
		for range 20 {
			for _, link := range append(c.links, c.shared["mysql2"]) {
				link.LoseNextCommit()
			}
			c.await(5)
		}
	}},
	{"the databases' clocks step, and an instance dies meanwhile", func(c *cluster, victim int) {
		for _, shift := range []time.Duration{-time.Hour, time.Hour, 0} {
			if shift == 0 {
				c.instances[victim].Kill()
				// Under another name, it does not get back the leases that now end in an hour.
				c.instances[victim].Address.HTTP = "127.0.0.1:0"
				defer c.instances[victim].Restart()
			}
			for _, link := range append(c.links, c.shared["mysql2"], c.shared["public"]) {
				link.ShiftClock(shift)
			}
			time.Sleep(aWhile)
		}
	}},
	{"a full disk", func(c *cluster, _ int) {
		defer fillDisk(c.t, must(c.control.Placement(c.t.Context(), 0)).URL)()
		time.Sleep(3 * aWhile)
	}},
	{"a shard move", (*cluster).move},
}

func cut(d time.Duration, links ...*testenv.Proxy) {
	for _, link := range links {
		link.Cut()
		defer link.Mend()
	}
	time.Sleep(d)
}

// move takes shard 1 to a new database on the second server. Slow links leave
// instances with the old shard map for longer.
func (c *cluster) move(mover int) {
	c.moves++
	at := c.instances[mover]
	to := must(url.Parse(c.elsewhere))
	to.Path += fmt.Sprint("_", c.moves)
	req := &apiv1.MoveShardRequest{Shard: 1, To: to.String(), Cutover: true}
	var moves *apiv1.ShardMoves
	testenv.Eventually(c.t, func() (err error) { // It is refused while an instance that has died still counts.
		moves, err = apiv1.NewShardServiceClient(at.Conn).MoveShard(at.As(auth.Admin), req)
		return err
	})
	for _, link := range c.links {
		link.Delay(10 * time.Millisecond)
		defer link.Delay(0)
	}
	for began := time.Now(); ; c.await(10) {
		j, err := apiv1.NewJobServiceClient(at.Conn).GetJob(at.As(auth.Admin), &apiv1.GetJobRequest{Name: moves.GetJob().GetName()})
		if j.GetStatus() == apiv1.JobStatus_JOB_STATUS_DONE {
			return
		} else if j.GetStatus() == apiv1.JobStatus_JOB_STATUS_FAILED || time.Since(began) > 2*time.Minute {
			c.t.Fatalf("the move did not end well: %v (%v)", j, err)
		}
	}
}

// TestFaultSuite injects every fault, in an order and on instances that GAOJIAN_TEST_SEED chooses.
func TestFaultSuite(t *testing.T) {
	seed, rounds := must(strconv.ParseUint(cmp.Or(os.Getenv("GAOJIAN_TEST_SEED"), "1"), 10, 64)), 1
	if long {
		rounds = 4
	}
	c := &cluster{random: rand.New(rand.NewPCG(seed, callers)), shared: map[string]*testenv.Proxy{}}
	share := func(name, target string) (address string) {
		address, c.shared[name] = via(t, target)
		return address
	}
	store, broker := testenv.MySQLText(t, testenv.MySQLVar), servertest.NATS(t)
	c.elsewhere = share("mysql2", testenv.MySQLText(t, testenv.MySQL2Var))
	flags := []string{
		"--merge-window=200ms", "--search-shards=1", "--creator-rate=0",
		"--search", share("search", testenv.Require(t, testenv.SearchVar)),
		"--broker", share("broker", broker),
		"--public-store", share("public", store+"_public"),
	}
	c.control = must(control.Open(t.Context(), control.Config{URL: database(store), Shards: shards}))
	testenv.Close(t, c.control)
	elastictest.Open(t, c.control.ID())

	var instances []*servertest.Process
	for range 3 {
		address, link := via(t, store)
		c.links, instances = append(c.links, link), append(instances, servertest.Spawn(t, sqldb.URL{}, append(flags, "--store", address)...))
	}
	heard := listen(t, "nats://"+c.shared["broker"].Addr())
	c.workload = startWorkload(t, seed, instances)
	for range rounds {
		for _, i := range c.random.Perm(len(faults)) {
			victim := c.random.IntN(len(instances))
			t.Logf("seed %d, at %v: %s (instance %d)", seed, time.Since(c.began).Round(time.Second), faults[i].name, victim)
			faults[i].inject(c, victim)
			c.await(40)
		}
	}
	c.check(heard)
	report := must(apiv1.NewReadModelServiceClient(instances[0].Conn).GetStatus(instances[0].As(auth.Admin), new(apiv1.GetStatusRequest)))
	testenv.Equal(t, "the shards that began a new era", len(report.GetEras()), 0)
}

// TestTheSuiteCatchesMutants runs the quick suite on servers that each lack one safeguard.
func TestTheSuiteCatchesMutants(t *testing.T) {
	for _, m := range []struct{ name, file, safeguard, without string }{
		{"fence", "tx.go", "if !s.isActiveAndOpen(at, before) {", "if false {"},
		{"idempotency", "commit.go", "remembered := w.Request != Request{}", "remembered := false"},
	} {
		t.Run(m.name, func(t *testing.T) {
			file, dir := must(filepath.Abs("../../dbproxy/"+m.file)), t.TempDir()
			source := string(must(os.ReadFile(file)))
			testenv.Equal(t, "the lines to mutate", strings.Count(source, m.safeguard), 1)
			if !long {
				t.Skip("GAOJIAN_TEST_LONG is not set")
			}
			mutant, overlay := filepath.Join(dir, m.file), filepath.Join(dir, "overlay.json")
			testenv.OK(t, os.WriteFile(mutant, []byte(strings.Replace(source, m.safeguard, m.without, 1)), 0o600))
			testenv.OK(t, os.WriteFile(overlay, must(json.Marshal(map[string]map[string]string{"Replace": {file: mutant}})), 0o600))

			suite := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestFaultSuite$")
			suite.Env = append(os.Environ(), "GAOJIAN_TEST_LONG=", "GOFLAGS="+os.Getenv("GOFLAGS")+" -overlay="+overlay)
			out, err := suite.CombinedOutput()
			_, finding, caught := strings.Cut(string(out), broken)
			if !caught {
				t.Fatalf("the suite did not catch it: %v\n%s", err, out)
			}
			t.Log("caught" + strings.SplitN(finding, "\n", 2)[0])
		})
	}
}
