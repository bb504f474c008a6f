package cli

import (
	"encoding/json"
	"testing"

	"github.com/evenkeel/evenkeel/keeltest"
)

func TestKeysAreReleasedPinnedAndListed(t *testing.T) {
	t.Parallel()
	cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"http": 3}})
	keys := func(args ...string) cliResult {
		return runCLI(t, "", append([]string{"keys", "-b", cluster.Addrs()[0], "-t", "http"}, args...)...)
	}
	wantList := func(want string, args ...string) {
		t.Helper()
		if got := keys(append(args, "list")...).wantStatus(0).stdout; got != want {
			t.Errorf("list %v printed %q, want %q", args, got, want)
		}
	}
	keys("list").wantStatus(0).wantStderr("no key is released")
	if cluster.Leader("http.evenkeel-releases", 0) >= 0 {
		t.Error("listing created a topic")
	}
	keys("release", "--payload", "rule", "b", "a", "a").wantStatus(0).wantStderr("2 keys released")
	keys("release", "\x1b\xff").wantStatus(0)
	keys("pin", "a", "typo").wantStatus(0).wantStderr("never been released", "typo")
	wantList("\\x1b\\xff\nb\trule\n")
	wantList("\\x1b\\xff\treleased\na\tpinned\trule\nb\treleased\trule\ntypo\tpinned\n", "--all=true")

	keys("release", "a").wantStatus(0)
	var listed any
	keys("list", "--json").wantStatus(0).decode(&listed)
	const want = `{"keys":[{"key_base64":"G/8=","state":"released"},{"key":"a","payload":"rule","state":"released"},{"key":"b","payload":"rule","state":"released"}]}`
	if got, _ := json.Marshal(listed); string(got) != want {
		t.Errorf("got %s", got)
	}
	keys("list", "-t", "typo").wantStatus(1).wantStderr(`topic "typo"`)
	keys("release").wantStatus(2)
}

func TestProduceSpreadsOnlyReleasedKeys(t *testing.T) {
	t.Parallel()
	cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"http": 3}})
	to := []string{"-b", cluster.Addrs()[0], "-t", "http"}
	produce := func(spread string) cliResult {
		args := append([]string{"produce", "-K:", "--spread", spread, "--follow-lag", "workers"}, to...)
		return runCLI(t, "a:1\nb:2\na:3\n", args...).wantStatus(0)
	}
	produce("released").wantStderr("0 keyed records free")
	runCLI(t, "", append([]string{"keys", "release", "a"}, to...)...).wantStatus(0)
	produce("released").wantStderr("2 keyed records free")
	produce("hot").wantStderr("2 keyed records free")
	produce("none").wantStderr("0 keyed records free")
}
