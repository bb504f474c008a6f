package main

import (
	"errors"
	"os/exec"
	"strings"
	"testing"
)

func TestAMissingToolIsNamedBeforeAnyRow(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for client, tool := range map[string]string{kcat: "kcat", java: "mvn", franz: "go"} {
		p := programs{ctx: t.Context(), dir: t.TempDir(), cache: t.TempDir(), built: map[string]bool{}}
		err := p.buildAll([]row{{}, {entrants: []entrant{{client: client}}}})
		if !errors.Is(err, exec.ErrNotFound) || !strings.Contains(err.Error(), `"`+tool+`"`) {
			t.Errorf("%s without %s: %v", client, tool, err)
		}
	}
}
