package keys

import (
	"encoding/json"
	"testing"

	"github.com/evenkeel/evenkeel/internal/testing/clitest"
	"github.com/evenkeel/evenkeel/keeltest"
)

func TestKeysAreReleasedPinnedAndListed(t *testing.T) {
	t.Parallel()
	cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"http": 3}})
	keys := func(args ...string) clitest.Result {
		return clitest.Run(t, "", append([]string{"keys", "-b", cluster.Addrs()[0], "-t", "http"}, args...)...)
	}
	wantList := func(want string, args ...string) {
		t.Helper()
		if got := keys(append(args, "list")...).WantStatus(0).Stdout; got != want {
			t.Errorf("list %v printed %q, want %q", args, got, want)
		}
	}
	keys("list").WantStatus(0).WantStderr("no key is released")
	if cluster.Leader("http.evenkeel-releases", 0) >= 0 {
		t.Error("listing created a topic")
	}
	keys("release", "--payload", "rule", "b", "a", "a").WantStatus(0).WantStderr("2 keys released")
	keys("release", "\x1b\xff").WantStatus(0)
	keys("pin", "a", "typo").WantStatus(0).WantStderr("never been released", "typo")
	wantList("\\x1b\\xff\nb\trule\n")
	wantList("\\x1b\\xff\treleased\na\tpinned\trule\nb\treleased\trule\ntypo\tpinned\n", "--all=true")

	keys("release", "a").WantStatus(0)
	var listed any
	keys("list", "--json").WantStatus(0).Decode(&listed)
	const want = `{"keys":[{"key_base64":"G/8=","state":"released"},{"key":"a","payload":"rule","state":"released"},{"key":"b","payload":"rule","state":"released"}]}`
	if got, _ := json.Marshal(listed); string(got) != want {
		t.Errorf("got %s", got)
	}
	keys("list", "-t", "typo").WantStatus(1).WantStderr(`topic "typo"`)
	keys("release").WantStatus(2)
}

func TestProduceSpreadsOnlyReleasedKeys(t *testing.T) {
	t.Parallel()
	cluster := keeltest.New(t, keeltest.Config{Topics: map[string]int32{"http": 3}})
	to := []string{"-b", cluster.Addrs()[0], "-t", "http"}
	produce := func(spread string) clitest.Result {
		args := append([]string{"produce", "-K:", "--spread", spread, "--follow-lag", "workers"}, to...)
		return clitest.Run(t, "a:1\nb:2\na:3\n", args...).WantStatus(0)
	}
	produce("released").WantStderr("0 keyed records free")
	clitest.Run(t, "", append([]string{"keys", "release", "a"}, to...)...).WantStatus(0)
	produce("released").WantStderr("2 keyed records free")
	produce("hot").WantStderr("2 keyed records free")
	produce("none").WantStderr("0 keyed records free")
}
