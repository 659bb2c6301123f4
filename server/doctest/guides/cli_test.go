package guides_test

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server/doctest"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestCLI(t *testing.T) {
	t.Parallel()
	g := doctest.Open(t, "docs/cli.md")
	g.Replace("BVID", g.Through("archive submit").Want(`BV\w{10}`))
	g.Sh("gaojian verify")
	g.Through("archive list").Want("橘猫的一天")
	g.Through("archive approve").Want("open")
	g.Sh(`gaojian verify; curl localhost:8080/v1/public/archives/BVID | jq -r .title`).Want("^橘猫的一天\n$")

	g.Write("橘猫的一天.mp4", string(servertest.Video(100, 1)))
	g.Write("花絮.mp4", string(servertest.Video(100, 2)))
	g.Write("cover.png", string(servertest.Image()))
	g.Replace("DRAFT", g.Through("--draft").Want(`BV\w{10}`))
	g.Through("archive edit").Want(`part 2 .*\n +media .* video/mp4`)
	g.Sh("gaojian verify")
	g.Through("--tab draft").Want("draft .* 橘猫的一天")
	g.Through("submit-draft").Want("in review")
}

func TestBashCompletes(t *testing.T) {
	t.Parallel()
	gaojian := servertest.Command(t)
	setUp := doctest.Read(t, "docs/cli.md").Commands[4].Text
	for line, want := range map[string]string{"sha": "shard", "shard move 3 --dry": "--dry-run", "archive list 1 --tab in": "in-progress"} {
		// An interactive bash would take the terminal, so this one runs what it has registered as a tab would.
		bash := exec.CommandContext(t.Context(), testenv.Program(t, "bash"), "-ec", setUp+`
			[[ $(complete -p gaojian) =~ -C\ (.*)\ gaojian$ ]]
			COMP_LINE=$0 COMP_POINT=${#0} eval "${BASH_REMATCH[1]} gaojian"`, "gaojian "+line)
		bash.Env = []string{"PATH=" + filepath.Dir(gaojian.Path)}
		out, err := bash.Output()
		testenv.OK(t, err)
		testenv.Equal(t, "the completion of "+line, string(out), want+"\n")
	}
}
