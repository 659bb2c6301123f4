package doctest

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
)

var (
	loopback = regexp.MustCompile(`\b(?:127\.0\.0\.1|localhost):\d+`)
	address  = regexp.MustCompile(`(?i)^(?:[a-z][a-z0-9+]*://(?:[^/]*@)?([^/?#]+)|([\w.-]+:\d+|\[.*\]:\d+|:\d+)(?:/|$))`)
	// The values of these settings are dialled even if they are a bare name, and those of the next never are.
	dialled = []string{"--server", "--home", "--broker", "--search", "nats-url"}
	shown   = []string{"--public-url", "--cover-url", "--jwt-issuer", "--source"}
)

// addresses turns what a page names into the test's own servers, and knows which those are.
type addresses struct {
	mu     sync.Mutex
	actual map[string]string
	own    []string
}

func (a *addresses) adopt(text string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.own = append(a.own, loopback.FindAllString(text, -1)...)
}

func (a *addresses) replace(written, actual string) {
	a.adopt(actual)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.actual[written] = actual
}

// resolve makes the replacements in the value of a flag or variable, which may be
// nameless, and returns the servers that it then names. Each must be the test's own.
func (a *addresses) resolve(name, written string) (value string, servers []string, err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	var pairs []string
	for _, old := range slices.SortedFunc(maps.Keys(a.actual), func(x, y string) int { return len(y) - len(x) }) {
		pairs = append(pairs, old, a.actual[old])
	}
	value = strings.NewReplacer(pairs...).Replace(written)

	name = strings.ToLower(strings.NewReplacer("GAOJIAN_", "--", "_", "-").Replace(name))
	if slices.Contains(shown, name) {
		return value, nil, nil
	}
	for part := range strings.SplitSeq(value, ",") {
		if match := address.FindStringSubmatch(part); match != nil {
			servers = append(servers, cmp.Or(match[1], match[2]))
		} else if part != "" && slices.Contains(dialled, name) {
			servers = append(servers, part)
		}
	}
	for _, server := range servers {
		if server != "127.0.0.1:0" && !slices.Contains(a.own, server) {
			return "", nil, fmt.Errorf("%s is not one of the test's servers: replace it, or mark the block not-run", server)
		}
	}
	return value, servers, nil
}

// resolveArgs resolves each argument under the name of its flag.
func (a *addresses) resolveArgs(written []string) (args, servers []string, err error) {
	for i, arg := range written {
		var name, prefix string
		if flag, value, ok := strings.Cut(arg, "="); ok && strings.HasPrefix(flag, "--") {
			name, prefix, arg = flag, flag+"=", value
		} else if i > 0 && strings.HasPrefix(written[i-1], "--") && !strings.Contains(written[i-1], "=") {
			name = written[i-1]
		}
		value, named, err := a.resolve(name, arg)
		if err != nil {
			return nil, nil, err
		}
		args, servers = append(args, prefix+value), append(servers, named...)
	}
	return args, servers, nil
}
