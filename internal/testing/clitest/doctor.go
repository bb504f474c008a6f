package clitest

import (
	"slices"
	"testing"

	"github.com/evenkeel/evenkeel/internal/audit"
	"github.com/evenkeel/evenkeel/internal/cli/term"
)

// Diagnosis is what doctor --json prints.
type Diagnosis struct {
	Findings []audit.Finding
	Checked  struct{ Brokers, Topics, Partitions, Files int }
	Failures []audit.Failure `json:"if_broker_dies"`
	Stalls   []audit.Stall   `json:"if_broker_stalls"`
}

// Diagnose runs doctor, and checks that its status agrees with its findings.
func Diagnose(t *testing.T, args ...string) Diagnosis {
	t.Helper()
	var d Diagnosis
	result := Run(t, "", append([]string{"doctor", "--json"}, args...)...)
	result.Decode(&d)
	result.WantStatus(min(len(d.Findings), term.ExitFailed))
	return d
}

// Missing returns those of "check of subject" that were not found.
func (d Diagnosis) Missing(wanted ...string) []string {
	for _, f := range d.Findings {
		wanted = slices.DeleteFunc(slices.Clone(wanted), func(want string) bool { return want == f.Check+" of "+f.Subject })
	}
	return wanted
}

func (d Diagnosis) Want(t *testing.T, wanted ...string) {
	t.Helper()
	if missing := d.Missing(wanted...); len(missing) > 0 {
		t.Errorf("want %q among %+v", missing, d.Findings)
	}
}
