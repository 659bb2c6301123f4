package server

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"time"

	"github.com/gaojian/gaojian/api"
)

// LimitsConfig protects an instance from its callers. Each instance counts for itself.
type LimitsConfig struct {
	CreatorRate    float64       `default:"20" help:"Writes a second for each creator."`
	CreatorBurst   int           `default:"200" help:"Writes that a creator may make at once."`
	AnonymousRate  float64       `default:"500" help:"Public reads a second for each client address."`
	AnonymousBurst int           `default:"1000" help:"Public reads that a client may make at once."`
	TrustedProxies []string      `placeholder:"CIDR" help:"Addresses or networks of the proxies whose X-Forwarded-For names the client."`
	MaxCalls       int           `default:"2048" help:"Calls of each kind that may be under way. More are refused."`
	MaxConnections int           `default:"16384" help:"Connections that may be open. More are closed."`
	RequestMiB     int           `name:"request-mib" default:"256" help:"Memory that large or unfinished requests may hold together."`
	ReplyMiB       int           `name:"reply-mib" default:"64" help:"Memory that the large replies of each kind of call may hold together. More wait, and are then refused."`
	BodyTimeout    time.Duration `default:"30s" help:"How long a request may take to arrive; 0 means a minute."`
}

// minRequestMiB has room for the largest request.
const minRequestMiB = 64

func (c LimitsConfig) limits() (api.Limits, error) {
	limits := api.Limits{
		CreatorWrites:  api.Rate{PerSecond: c.CreatorRate, Burst: c.CreatorBurst},
		AnonymousReads: api.Rate{PerSecond: c.AnonymousRate, Burst: c.AnonymousBurst},
		Calls:          c.MaxCalls, Connections: c.MaxConnections, Memory: int64(c.RequestMiB) << 20, BodyTimeout: c.BodyTimeout,
		ReplyMemory: int64(c.ReplyMiB) << 20,
	}
	switch {
	case !(min(c.CreatorRate, c.AnonymousRate) >= 0), min(c.MaxCalls, c.MaxConnections, c.ReplyMiB) < 0, c.BodyTimeout < 0:
		return limits, errors.New("--creator-rate, --anonymous-rate, --max-calls, --max-connections, --reply-mib and --body-timeout must not be negative")
	case min(c.CreatorBurst, c.AnonymousBurst) < 1:
		return limits, errors.New("--creator-burst and --anonymous-burst must be at least 1; a rate of 0 lifts the limit")
	case c.RequestMiB != 0 && c.RequestMiB < minRequestMiB:
		return limits, fmt.Errorf("--request-mib must be 0 or at least %d", minRequestMiB)
	}
	for _, text := range c.TrustedProxies {
		text = strings.TrimSpace(text)
		network, err := netip.ParsePrefix(text)
		if address, notOne := netip.ParseAddr(text); notOne == nil {
			network = netip.PrefixFrom(address.Unmap(), address.Unmap().BitLen())
		} else if err != nil {
			return limits, fmt.Errorf("--trusted-proxies: %q is neither an address nor a network such as 10.0.0.0/8", text)
		}
		limits.TrustedProxies = append(limits.TrustedProxies, network)
	}
	return limits, nil
}
