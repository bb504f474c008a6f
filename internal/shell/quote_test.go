package shell

import (
	"os/exec"
	"strconv"
	"strings"
	"testing"
)

func TestAShellGetsTheTextBack(t *testing.T) {
	if _, err := exec.LookPath("bash"); err != nil {
		t.Skip("bash is not installed")
	}
	texts := []string{"", "plain", "a b", "it's", "$(echo x)`echo y`", "*", "~", "!!", `a\n`, "line\nbreak's \\ $HOME", "\x1b[2J7", "\u202e", "\xff", "日本"}
	command := Command(append([]string{"printf", `%s\0`}, texts...)...)
	got, err := exec.Command("bash", "-c", command).Output()
	if err != nil || string(got) != strings.Join(texts, "\x00")+"\x00" || strings.ContainsFunc(command, func(r rune) bool { return !strconv.IsPrint(r) }) {
		t.Errorf("%q gave %q, %v", command, got, err)
	}
}
