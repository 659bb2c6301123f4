package deploy_test

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gaojian/gaojian/internal/testenv"
	"github.com/gaojian/gaojian/server"
	"github.com/gaojian/gaojian/server/servertest"
)

func TestEveryMetricNamedIsServed(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t, testenv.SQLite(t), func(c *server.Config) { c.Shards, c.VerifyEvery = 2, 100*time.Millisecond })
	for _, file := range []string{"alerts.yml", "dashboard.json", "../docs/operations.md"} {
		text, err := os.ReadFile(file)
		testenv.OK(t, err)
		names := regexp.MustCompile(`\bgo_\w+|\bgaojian_[a-z]+_\w+`).FindAllString(string(text), -1)
		if len(names) == 0 {
			t.Errorf("%s names no metric", file)
		}
		testenv.Eventually(t, func() (missing error) {
			served := s.REST("", "GET /metrics", "").Body
			for _, name := range names {
				if !regexp.MustCompile(`(?m)^` + name + `[ {]`).MatchString(served) {
					missing = errors.Join(missing, fmt.Errorf("%s names %s, which is not served", file, name))
				}
			}
			return missing
		})
	}
}

func TestTheirOwnToolsAcceptTheFiles(t *testing.T) {
	t.Parallel()
	for _, line := range []string{"promtool check config prometheus.yml", "promtool test rules alerts_test.yml", "docker-compose --file compose.yml config --quiet"} {
		t.Run(line, func(t *testing.T) {
			words := strings.Fields(line)
			cmd := exec.CommandContext(t.Context(), testenv.Program(t, words[0]), words[1:]...)
			cmd.Env = append(os.Environ(), "MYSQL_PASSWORD=secret")
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%v: %s", err, output)
			}
		})
	}
}
