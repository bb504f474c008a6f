//go:build kafka

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/evenkeel/evenkeel/internal/testing/kafkatest"
)

// No other check compiles the Java workers or the cgo one.
func TestEveryClientsProgramBuilds(t *testing.T) {
	jars, err := kafkatest.Classpath(kafkatest.DefaultVersion)
	if err != nil {
		t.Fatal(err)
	}
	// Only javac reads these, so go test would not know that its cached result is stale.
	if _, err := os.ReadDir("worker/java"); err != nil {
		t.Fatal(err)
	}
	p := programs{ctx: t.Context(), dir: t.TempDir(), cache: t.TempDir(), kafkaJars: jars, built: map[string]bool{}}
	for _, client := range []string{evenkeel, command, franz, librdkafka, java, kcat, parallel} {
		t.Run(client, func(t *testing.T) {
			if _, err := p.argv(client, ""); err != nil {
				t.Fatal(err)
			}
			if client == librdkafka {
				vetCgoWorker(t, filepath.Join(p.dir, "go.mod"))
			}
		})
	}
}

func vetCgoWorker(t *testing.T, modfile string) {
	files, _ := filepath.Glob("worker/*.go") // only a bad pattern fails
	vet := exec.CommandContext(t.Context(), "go", append([]string{"vet", "-modfile", modfile}, files...)...)
	if printed, err := vet.CombinedOutput(); err != nil {
		t.Errorf("go vet: %v\n%s", err, printed)
	}
}
