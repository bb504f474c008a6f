package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/evenkeel/evenkeel/bench/internal/job"
)

func TestClimbKeepsARealGainAndNotALuckyRun(t *testing.T) {
	lucky := true
	knobs := []knob{choices("Procs", 0, 1, 2), choices("InFlight", 1), choices("Level", 1)}
	best := climb(tuning{}, knobs, func(a, b tuning) bool { return a.String() == b.String() }, func(t tuning) float64 {
		var j job.Job
		switch _ = overlay(&j, t.String()); {
		case j.Level == 1:
			return 0
		case j.InFlight == 1 && lucky:
			lucky = false
			return 160
		case j.InFlight == 1:
			return 130
		}
		return []float64{100, 150, 120}[j.Procs]
	})
	if got := best.String(); got != `{"Procs":1}` {
		t.Errorf("the best tuning is %s", got)
	}
}

func TestACheaperCodecLosesIfItStoresMuchMore(t *testing.T) {
	score := func(rate, size float64) float64 {
		return sample{perCPUSecond: rate, storedBytes: size}.score(perCPUSecond, 100)
	}
	if equal, larger, smaller := score(2, 110), score(3, 130), score(1, 60); equal <= smaller || smaller <= larger {
		t.Errorf("the scores are %v at about equal size, %v at a larger and %v at a smaller", equal, larger, smaller)
	}
}

func TestATuningFileKeepsOtherRowsAndNamesAnUnknownSetting(t *testing.T) {
	path := filepath.Join(t.TempDir(), tuningFile)
	for _, row := range []string{"a", "b"} {
		all, err := loadTunings(path)
		if err != nil || all.keep(path, row, java, choices("Procs", 1)[0]) != nil {
			t.Fatal(err)
		}
	}
	if all, err := loadTunings(path); err != nil || all["a"][java].String() != `{"Procs":1}` {
		t.Errorf("the file holds %v, with error %v", all, err)
	}
	if err := os.WriteFile(path, []byte(`{"a":{"java":{"Lingr":1}}}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := loadTunings(path); err == nil || !strings.Contains(err.Error(), "Lingr") {
		t.Errorf("the error is %v", err)
	}
}
