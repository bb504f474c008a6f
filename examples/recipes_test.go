package examples

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// Each Go block of the recipes must be a piece of the tested file that is linked last before it.
func TestTheRecipesShowTestedCode(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(filepath.Join("..", "docs", path))
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	words := func(code string) string { return strings.Join(strings.Fields(code), " ") }
	path, blocks := "", 0
	for _, match := range regexp.MustCompile("\\]\\((\\S+\\.go)\\)|(?s)```go\n(.*?)```").FindAllStringSubmatch(read("recipes.md"), -1) {
		if match[1] != "" {
			path = match[1]
		} else if blocks++; !strings.Contains(words(read(path)), words(match[2])) {
			t.Errorf("%s does not have:\n%s", path, match[2])
		}
	}
	if blocks == 0 {
		t.Error("the recipes have no Go")
	}
}
