package api

import (
	"context"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"google.golang.org/grpc/peer"
)

const forwardedFor = "x-forwarded-for"

// clientOf returns the address that a call came from, or none for a call that the process itself makes.
func (s *Server) clientOf(ctx context.Context) netip.Addr {
	from, ok := peer.FromContext(ctx)
	if !ok || from.Addr == nil {
		return netip.Addr{}
	}
	var address netip.Addr
	if tcp, ok := from.Addr.(interface{ AddrPort() netip.AddrPort }); ok {
		address = plain(tcp.AddrPort().Addr())
	} else {
		address = parseHop(from.Addr.String())
	}
	if !s.trusts(address) {
		return address
	}
	return s.behindProxies(address, header(ctx, forwardedFor))
}

// fromClient returns the request as if its client had sent it directly, and
// with that client as the peer of any call made in its context.
func (s *Server) fromClient(r *http.Request) *http.Request {
	client := s.behindProxies(parseHop(r.RemoteAddr), strings.Join(r.Header.Values(forwardedFor), ","))
	address := net.TCPAddrFromAddrPort(netip.AddrPortFrom(client, 0))
	r = r.WithContext(peer.NewContext(r.Context(), &peer.Peer{Addr: address}))
	r.RemoteAddr = address.String()
	return r
}

// behindProxies reads the hops from the right, since a client can write what it likes on the left.
func (s *Server) behindProxies(address netip.Addr, hops string) netip.Addr {
	for s.trusts(address) {
		comma := strings.LastIndexByte(hops, ',')
		hop := parseHop(strings.TrimSpace(hops[comma+1:]))
		if !hop.IsValid() {
			break
		}
		address, hops = hop, hops[:max(comma, 0)]
	}
	return address
}

func (s *Server) trusts(address netip.Addr) bool {
	return slices.ContainsFunc(s.config.Limits.TrustedProxies, func(proxies netip.Prefix) bool { return proxies.Contains(address) })
}

// parseHop reads an address with or without a port. It is not valid if the text is neither.
func parseHop(text string) netip.Addr {
	if withPort, err := netip.ParseAddrPort(text); err == nil {
		return plain(withPort.Addr())
	}
	address, _ := netip.ParseAddr(text)
	return plain(address)
}

func plain(address netip.Addr) netip.Addr { return address.Unmap().WithZone("") }

// networkOf returns what one client can be expected to hold: an IPv4 address, or an IPv6 /64.
func networkOf(address netip.Addr) netip.Addr {
	if address.Is6() {
		return netip.PrefixFrom(address, 64).Masked().Addr()
	}
	return address
}
