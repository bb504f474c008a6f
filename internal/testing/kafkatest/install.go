package kafkatest

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/lockedfile"
)

const pom = `<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>evenkeel</groupId>
  <artifactId>kafkatest</artifactId>
  <version>1</version>
  <dependencies>%s</dependencies>
</project>
`

const brokerJars = `
  <dependency><groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>%s</version></dependency>
  <dependency><groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>1.7.36</version></dependency>`

// toolsJar leaves out its dependencies: the console tools need only the broker's.
const toolsJar = `
  <dependency>
    <groupId>org.apache.kafka</groupId><artifactId>kafka-tools</artifactId><version>%s</version>
    <exclusions><exclusion><groupId>*</groupId><artifactId>*</artifactId></exclusion></exclusions>
  </dependency>`

// installation is one Kafka release in the user's cache directory.
type installation struct {
	version   string
	java      string
	classpath string
	tools     string // the directory of the console tools' jar
	formatted string // a freshly formatted data directory, which spares each node a JVM start
	classData string // the JVM's archive of the classes that a broker loads
}

// Classpath lists a release's jars, its client and console tools among them,
// for a test that needs no broker of that release. An empty version is the suite's.
func Classpath(version string) (string, error) {
	in, err := install(cmp.Or(version, os.Getenv(versionVariable), DefaultVersion))
	if err != nil {
		return "", err
	}
	return in.classpath + string(os.PathListSeparator) + filepath.Join(in.tools, "*"), nil
}

func install(version string) (*installation, error) {
	java, err := exec.LookPath("java")
	if err != nil {
		return nil, fmt.Errorf("real Kafka needs Java 17 or newer: %w", err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(cache, "evenkeel", "kafka-"+version)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	// One lock for all versions, because they share Maven's local repository.
	unlock, err := lockedfile.MutexAt(filepath.Join(cache, "evenkeel", "kafka.lock")).Lock()
	if err != nil {
		return nil, err
	}
	defer unlock()

	in := &installation{version: version, java: java, tools: filepath.Join(dir, "tools"), formatted: filepath.Join(dir, "formatted")}
	libs := filepath.Join(dir, "libs")
	for into, jars := range map[string]string{libs: brokerJars, in.tools: toolsJar} {
		if err := makeOnce(into, func(path string) error { return download(path, fmt.Sprintf(jars, version)) }); err != nil {
			return nil, fmt.Errorf("get Kafka %s: %w", version, err)
		}
	}
	if in.classpath, err = classpathOf(libs); err != nil {
		return nil, err
	}
	if err := makeOnce(in.formatted, in.format); err != nil {
		return nil, fmt.Errorf("format Kafka's storage: %w", err)
	}
	build, err := run(exec.Command(java, "-Xinternalversion"))
	if err != nil {
		return nil, err
	}
	in.classData = filepath.Join(dir, fmt.Sprintf("classes-%.6x.jsa", sha256.Sum256(build)))
	if err := makeOnce(in.classData, in.archiveClasses); err != nil {
		return nil, fmt.Errorf("archive Kafka's classes: %w", err)
	}
	return in, nil
}

// makeOnce has create fill a scratch path and renames that to path, so that an
// interrupted run leaves nothing half made.
func makeOnce(path string, create func(path string) error) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(path), "scratch-")
	if err != nil {
		return err
	}
	made := filepath.Join(scratch, "made")
	if err = create(made); err == nil {
		err = os.Rename(made, path)
	}
	return errors.Join(err, os.RemoveAll(scratch))
}

func download(libs, dependencies string) error {
	mvn, err := exec.LookPath("mvn")
	if err != nil {
		return fmt.Errorf("fetching it needs Maven: %w", err)
	}
	project := filepath.Join(filepath.Dir(libs), "pom.xml")
	if err := os.WriteFile(project, fmt.Appendf(nil, pom, dependencies), 0o600); err != nil {
		return err
	}
	_, err = run(exec.Command(mvn, "--batch-mode", "--quiet", "--file", project,
		"dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory="+libs))
	return err
}

// classpathOf lists the jars in a fixed order, which the class archive demands.
func classpathOf(libs string) (string, error) {
	entries, err := os.ReadDir(libs)
	jars := make([]string, len(entries))
	for i, entry := range entries {
		jars[i] = filepath.Join(libs, entry.Name())
	}
	return strings.Join(jars, string(os.PathListSeparator)), err
}

func (in *installation) format(dataDir string) error {
	n := &node{dataDir: dataDir, addrs: map[string]string{
		clientListener: "127.0.0.1:1", internalListener: "127.0.0.1:2", controllerListener: "127.0.0.1:3", // never opened
	}}
	config, file := Config{Brokers: 1}, dataDir+".properties"
	if err := writeProperties(file, config.serverProperties(n, []*node{n})); err != nil {
		return err
	}
	_, err := run(exec.Command(in.java, append(config.jvmFlags(), "-cp", in.classpath,
		"kafka.tools.StorageTool", "format", "--cluster-id", randomID(), "--config", file)...))
	return err
}

// archiveClasses runs one broker, whose JVM writes the archive as it exits.
func (in *installation) archiveClasses(path string) error {
	c, err := in.start(Config{Brokers: 1}, "-XX:ArchiveClassesAtExit="+path)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := errors.Join(c.CreateTopic("warm-up", 1, 1, nil), c.Stop(0)); err != nil {
		return err
	}
	// A JVM that cannot archive leaves no file. An empty one records that
	// we tried, and is ignored when a broker starts.
	f, err := os.OpenFile(path, os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return err
	}
	return f.Close()
}

// run returns what cmd printed, or an error that ends with it.
func run(cmd *exec.Cmd) ([]byte, error) {
	var output bytes.Buffer
	cmd.Stdout, cmd.Stderr = &output, &output
	p, err := startProcess(cmd)
	if err != nil {
		return nil, err
	}
	<-p.exited
	if p.err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), p.err, tail(output.Bytes()))
	}
	return output.Bytes(), nil
}

func tail(log []byte) []byte { return log[max(0, len(log)-4096):] }
