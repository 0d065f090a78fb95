package config

import (
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"
)

// networks is a list of CIDR blocks, in which a bare address stands for itself.
func networks(p *[]netip.Prefix) value {
	format := func(all []netip.Prefix) string {
		var items []string
		for _, network := range all {
			items = append(items, network.String())
		}
		return joinList(items)
	}
	return field("list", p, format, func(s string) (all []netip.Prefix, err error) {
		for _, item := range splitList(s) {
			network, err := parseNetwork(item)
			if err != nil {
				return nil, err
			}
			all = append(all, network)
		}
		return all, nil
	})
}

func parseNetwork(s string) (netip.Prefix, error) {
	network, _ := netip.ParsePrefix(s) // it is invalid after an error
	if ip, err := netip.ParseAddr(s); err == nil {
		network = netip.PrefixFrom(ip, ip.BitLen())
	}
	// Peers are compared as plain IPv4, so the mapped form would match none.
	if !network.IsValid() || network.Addr().Is4In6() {
		return network, fmt.Errorf("%q is not an address or a network such as 10.0.0.0/24", s)
	}
	return network.Masked(), nil
}

func (c *Config) checkProxies() error {
	switch {
	case c.ProxyProtocol && len(c.TrustedProxies) == 0:
		return fmt.Errorf("%s: the PROXY protocol needs the addresses whose headers may be believed (trusted_proxies)", c.origins["proxy-protocol"])
	case !c.ProxyProtocol && len(c.TrustedProxies) > 0 && c.origins["proxy-protocol"] == "":
		return fmt.Errorf("%s: trusted_proxies needs proxy_protocol", c.origins["trusted-proxies"])
	}
	return nil
}

var (
	// plainPath reads the same escaped or not, and has no "." or ".." for a browser to resolve.
	plainPath = regexp.MustCompile(`^(/\.*[A-Za-z0-9_~-][A-Za-z0-9._~-]*)*$`)
	// ownPaths are served without the prefix too, which must not hide them.
	ownPaths = []string{"api", "debug", "livez", "metrics", "readyz", "ui"}
)

func pathPrefix(p *string) value {
	return field("path", p, asIs, func(s string) (string, error) {
		prefix := strings.TrimSuffix("/"+strings.Trim(s, "/"), "/")
		if !plainPath.MatchString(prefix) {
			return "", fmt.Errorf("%q is not a path such as /mq, of letters, digits and - . _ ~", s)
		}
		if first, _, _ := strings.Cut(strings.TrimPrefix(prefix, "/"), "/"); slices.Contains(ownPaths, first) {
			return "", fmt.Errorf("%q would hide the broker's own /%s", s, first)
		}
		return prefix, nil
	})
}
