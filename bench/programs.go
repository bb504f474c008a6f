package main

import (
	"bufio"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/evenkeel/evenkeel/bench/internal/job"
)

// patience bounds one run, beyond the time that it is meant to take.
const patience = 2 * time.Minute

// programs builds each client's program once.
type programs struct {
	ctx       context.Context
	dir       string
	cache     string // outlasts the run
	kafkaJars string
	built     map[string]bool
}

func (p *programs) buildOnce(output string, argv ...string) (path string, err error) {
	if !p.built[output] {
		if printed, err := exec.CommandContext(p.ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
			return "", fmt.Errorf("%s, run for %s: %w\n%s", argv[0], filepath.Base(output), err, printed)
		}
		p.built[output] = true
	}
	return output, nil
}

// buildAll finds a missing tool before the first row, and not when the last has lost a peer to it.
func (p *programs) buildAll(rows []row) error {
	for _, r := range rows {
		for _, e := range r.entrants {
			if _, err := p.argv(e.client, ""); err != nil {
				return fmt.Errorf("%s cannot run (-clients can leave it out): %w", e.client, err)
			}
		}
	}
	return nil
}

// argv returns the start of a client's command line.
func (p *programs) argv(client, jvmFlags string) ([]string, error) {
	var path string
	var err error
	switch client {
	case kcat:
		path, err = exec.LookPath("kcat")
		return []string{path, "-P", "-l"}, err
	case command, sidecar:
		path = filepath.Join(p.dir, "evenkeel")
		_, err = p.buildOnce(path, "go", "build", "-C", "..", "-o", path, "./cmd/evenkeel")
		if client == sidecar {
			return []string{path, "sidecar"}, err
		}
		return []string{path, "produce", "--spool", "spool"}, err
	case kroxylicious:
		return p.kroxyliciousArgv()
	case java, parallel:
		return p.javaArgv(client, jvmFlags)
	case librdkafka:
		path, err = p.buildCgoWorker()
	default:
		path = filepath.Join(p.dir, "worker")
		_, err = p.buildOnce(path, "go", "build", "-o", path, "./worker")
	}
	return []string{path}, err
}

// buildCgoWorker adds confluent-kafka-go to a copy of go.mod. In the real one,
// it would have `go mod tidy` fetch Kubernetes and Docker, which its tests use.
func (p *programs) buildCgoWorker() (string, error) {
	path, modfile := filepath.Join(p.dir, "cgo-worker"), filepath.Join(p.dir, "go.mod")
	_, copyErr := p.buildOnce(filepath.Join(p.dir, "go.sum"), "cp", "go.mod", "go.sum", p.dir)
	_, getErr := p.buildOnce(modfile, "go", "get", "-modfile", modfile, "github.com/confluentinc/confluent-kafka-go/v2/kafka@v2.14.1")
	files, err := filepath.Glob("worker/*.go") // files given by name are built whatever their constraints
	if err = errors.Join(copyErr, getErr, err); err != nil {
		return "", err
	}
	return p.buildOnce(path, append([]string{"go", "build", "-modfile", modfile, "-o", path}, files...)...)
}

// jarsOf keeps a pom's jars in the cache, since Maven takes long even with nothing to fetch.
func (p *programs) jarsOf(pom string) (string, error) {
	text, err := os.ReadFile(pom)
	if err != nil {
		return "", err
	}
	jars := filepath.Join(p.cache, fmt.Sprintf("jars-%.8x", sha256.Sum256(text)))
	whole := filepath.Join(jars, "whole")
	if _, err := os.Stat(whole); err == nil {
		return jars, nil
	}
	if _, err := p.buildOnce(jars, "mvn", "--batch-mode", "--quiet", "--file", pom,
		"dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory="+jars); err != nil {
		return "", err
	}
	return jars, os.WriteFile(whole, nil, 0o600)
}

func (p *programs) javaArgv(client, flags string) ([]string, error) {
	jars, err := p.jarsOf("worker/java/pom.xml")
	if err != nil {
		return nil, err
	}
	// The Parallel Consumer gets the Kafka client that it was built for.
	both, classes := jars+"/*:"+p.kafkaJars, filepath.Join(p.dir, "classes")
	_, err = p.buildOnce(classes, "javac", "-proc:none", "-cp", both, "-sourcepath", "worker/java", "-d", classes, "worker/java/Worker.java")
	classpath := map[string]string{java: p.kafkaJars, parallel: both}[client]
	argv := []string{"java", "-cp", classes + ":" + classpath, "-Dorg.slf4j.simpleLogger.defaultLogLevel=off"}
	return append(append(argv, strings.Fields(flags)...), "Worker"), err
}

// runCommand sends a file of j.Records lines. Its CPU time includes starting up and reading the file.
func (p *programs) runCommand(e entrant, j job.Job, file string) (job.Result, error) {
	argv, err := p.argv(e.client, "")
	if err != nil {
		return job.Result{}, err
	}
	argv = append(argv, "-t", j.Topic, "-K", "\t")
	for name, value := range j.Properties {
		argv = append(argv, "-X", name+"="+value)
	}
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], append(argv[1:], file)...)
	cmd.Dir = p.dir
	began := time.Now()
	if printed, err := cmd.CombinedOutput(); err != nil {
		return job.Result{}, fmt.Errorf("%w\n%s", err, printed[:min(len(printed), 2000)])
	}
	return job.Result{Records: j.Records, Wall: time.Since(began), CPU: cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()}, nil
}

// worker is a process that speaks the protocol of package job. It serves one
// client from row to row, so that it stays warm, and ends when its input does.
type worker struct {
	cmd *exec.Cmd
	in  io.Writer
	out *bufio.Reader

	address, purpose string // of a relay
}

func (p *programs) startWorker(client, jvmFlags string, args ...string) (*worker, error) {
	argv, err := p.argv(client, jvmFlags)
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(p.ctx, argv[0], append(argv[1:], args...)...)
	cmd.Dir, cmd.Stderr = p.dir, os.Stderr
	// Or a Go worker would give back its memory between turns, and pay to touch it again.
	cmd.Env = append(os.Environ(), "GODEBUG=madvdontneed=0")
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	return &worker{cmd: cmd, in: in, out: bufio.NewReader(out)}, cmd.Start()
}

// do runs a job. It calls ready when the worker is, and during as the run begins.
func (w *worker) do(j job.Job, ready, during func() error) (result job.Result, err error) {
	defer time.AfterFunc(j.Duration+patience, func() { _ = w.cmd.Process.Kill() }).Stop()
	if err := json.NewEncoder(w.in).Encode(j); err != nil {
		return result, err
	}
	line, err := w.out.ReadBytes('\n')
	if len(line) == 1 { // anything longer is the result of a job that could not start
		if err := ready(); err != nil {
			return result, err
		}
		fmt.Fprintln(w.in)
		if err := during(); err != nil {
			return result, err
		}
		line, err = w.out.ReadBytes('\n')
	}
	if err != nil {
		return result, fmt.Errorf("the worker died or ran out of time: %w", err)
	}
	if err = json.Unmarshal(line, &result); err == nil && result.Error != "" {
		err = fmt.Errorf("the client says: %s", result.Error)
	}
	return result, err
}

func (w *worker) stop() {
	_ = w.cmd.Process.Kill()
	_ = w.cmd.Wait()
}
