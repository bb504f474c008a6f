// Command worker runs the benchmark's jobs on the Go clients. Package job
// describes what it reads and prints.
package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"syscall"
	"time"

	"github.com/evenkeel/evenkeel/bench/internal/job"
)

var (
	stdin = bufio.NewScanner(os.Stdin)
	epoch = time.Now()
)

func main() {
	procs := runtime.GOMAXPROCS(0)
	for stdin.Scan() {
		var j job.Job
		if err := json.Unmarshal(stdin.Bytes(), &j); err != nil {
			log.Fatal(err)
		}
		debug.SetGCPercent(cmp.Or(j.GCPercent, 100))
		runtime.GOMAXPROCS(cmp.Or(j.Procs, procs))
		work := produce
		if j.Group != "" {
			work = consume
		} else if j.Client == "floor" {
			work = writePrepared
		}
		result, err := work(j)
		pprof.StopCPUProfile()
		if err != nil {
			result.Error = err.Error()
		}
		if err := json.NewEncoder(os.Stdout).Encode(result); err != nil {
			log.Fatal(err)
		}
	}
}

// stopwatch holds the clocks' readings at the start of a run.
type stopwatch struct{ cpu, wall time.Duration }

// awaitStart says that the worker is ready, and returns when it may begin.
func awaitStart(j job.Job) stopwatch {
	fmt.Println()
	if !stdin.Scan() {
		os.Exit(1)
	}
	if j.Profile != "" {
		file, err := os.Create(j.Profile)
		if err != nil {
			log.Fatal(err)
		}
		_ = pprof.StartCPUProfile(file) // the last one has been stopped
	}
	return stopwatch{cpuTime(), time.Since(epoch)}
}

func (s stopwatch) elapsed() time.Duration { return time.Since(epoch) - s.wall }

func (s stopwatch) stop(records int) job.Result {
	return job.Result{Records: records, CPU: cpuTime() - s.cpu, Wall: s.elapsed()}
}

// cpuTime is user and system time over all threads, a C library's too.
func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // fails only on bad arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
