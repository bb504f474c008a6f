package audit

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

const advertisedName = "advertised.listeners"

// checkListeners follows Kafka: without advertised.listeners it advertises
// listeners, and for an empty host it takes the machine's name.
func checkListeners(s settings, owners map[string]string) {
	name := advertisedName
	if s.values[name] == "" {
		name = "listeners"
	}
	if s.unresolved(name) {
		return
	}
	controllers := commaList(strings.ToUpper(s.values["controller.listener.names"]))
	for _, entry := range commaList(cmp.Or(s.values[name], "PLAINTEXT://:9092")) {
		listener, address, _ := strings.Cut(entry, "://")
		host, _, err := net.SplitHostPort(address)
		ip, _ := netip.ParseAddr(host)
		detail, fix := name+" has "+entry, advertiseFix(listener, address)
		switch {
		case err != nil || strings.ContainsAny(entry, `${}"' `):
			s.add(unreadSettings, name+" has an entry that is not NAME://host:port", advertiseFix("LISTENER", ""))
		case slices.Contains(controllers, strings.ToUpper(listener)):
		case host == "":
			s.add(missingListener, advertisedName+" gives no host for "+listener, fix)
		case ip.IsUnspecified():
			s.add(wildcardListener, detail, fix)
		case isLoopback(host):
			s.add(loopbackListener, detail, fix)
		default:
			s.claim(owners, duplicateAddress, strings.ToLower(address), fix)
		}
	}
}

func commaList(value string) []string {
	items := strings.Split(value, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return slices.DeleteFunc(items, func(item string) bool { return item == "" })
}

func advertiseFix(listener, address string) string {
	_, port, _ := net.SplitHostPort(address)
	return fmt.Sprintf("%s=%s://THIS_BROKERS_HOST:%s", advertisedName, listener, cmp.Or(port, "9092"))
}

func hostOf(address string) string {
	if host, _, err := net.SplitHostPort(address); err == nil {
		return host
	}
	return address
}

func isLoopback(host string) bool {
	ip, _ := netip.ParseAddr(host)
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
