package push

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/evenkeel/evenkeel/internal/input"
)

const maxHeaderFileBytes = 64 << 10

// opening is how every request begins.
type opening struct {
	text    []byte // the request line and the headers
	headers http.Header
}

// ownHeaders are the user's headers. Their values may be secrets, so no error shows one.
type ownHeaders struct {
	sources []string
	address *url.URL
	current atomic.Pointer[opening]

	mu       sync.Mutex
	reloaded time.Time
	secrets  []string // every value that a file has held, and its parts
}

// load replaces the headers only if every source is sound.
func (h *ownHeaders) load() error {
	headers := http.Header{}
	for _, source := range h.sources {
		var err error
		if path, isFile := strings.CutPrefix(source, "@"); isFile {
			err = h.addFile(headers, path)
		} else if _, err = addHeader(headers, source); err != nil {
			err = fmt.Errorf("a header for the service: %w", err)
		}
		if err != nil {
			return err
		}
	}
	if user := h.address.User; user != nil && headers["Authorization"] == nil {
		password, _ := user.Password()
		(&http.Request{Header: headers}).SetBasicAuth(user.Username(), password)
		h.keepSecret(headers.Get("Authorization"))
	}
	headers.Set("Host", cmp.Or(headers.Get("Host"), h.address.Host))
	headers.Set("User-Agent", cmp.Or(headers.Get("User-Agent"), "evenkeel"))
	text := bytes.NewBufferString("POST " + h.address.RequestURI() + " HTTP/1.1\r\n")
	_ = headers.Write(text) // A buffer takes everything.
	h.current.Store(&opening{text.Bytes(), headers})
	return nil
}

func (h *ownHeaders) addFile(headers http.Header, path string) error {
	stream, err := input.OpenStream(path, strings.NewReader(""))
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	text, err := io.ReadAll(io.LimitReader(stream, maxHeaderFileBytes+1))
	switch {
	case err != nil:
		return err
	case len(text) > maxHeaderFileBytes:
		return fmt.Errorf("%s is over %d KiB, which is too long for headers", path, maxHeaderFileBytes>>10)
	}
	found := false
	for i, line := range strings.Split(string(text), "\n") {
		if line = strings.TrimSpace(line); line == "" || line[0] == '#' {
			continue
		}
		value, err := addHeader(headers, line)
		if err != nil {
			return fmt.Errorf("%s line %d: %w", path, i+1, err)
		}
		found = true
		h.keepSecret(value)
	}
	if !found {
		return fmt.Errorf("%s holds no header", path)
	}
	return nil
}

// keepSecret also hides the token of a value such as "Bearer TOKEN".
func (h *ownHeaders) keepSecret(value string) {
	for _, secret := range []string{value, value[strings.LastIndexByte(value, ' ')+1:]} {
		if secret != "" && !slices.Contains(h.secrets, secret) {
			h.secrets = append(h.secrets, secret)
		}
	}
}

func addHeader(headers http.Header, line string) (value string, err error) {
	name, value, _ := strings.Cut(line, ":")
	name, value = http.CanonicalHeaderKey(name), strings.TrimSpace(value)
	switch {
	case !isToken(name) || value == "":
		return "", errors.New(`want "Name: value", such as "Authorization: Bearer TOKEN"`)
	case !isVisible(value):
		return "", errors.New("a value may hold only printable ASCII")
	case strings.HasPrefix(name, "Evenkeel-") || name == "Content-Length" || name == "Transfer-Encoding":
		return "", fmt.Errorf("%s is set for each request, and cannot be given", name)
	}
	headers[name] = append(headers[name], value)
	return value, nil
}

// reload picks up a secret that was replaced, at most once a second. It keeps
// the old one while a file is missing or half written.
func (h *ownHeaders) reload() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.reloaded) >= time.Second && !slices.ContainsFunc(h.sources, isPipe) {
		h.reloaded = time.Now()
		_ = h.load()
	}
}

// isPipe reports a source that cannot be read twice, and might wait for ever.
func isPipe(source string) bool {
	path, isFile := strings.CutPrefix(source, "@")
	info, err := os.Stat(path)
	return isFile && err == nil && !info.Mode().IsRegular()
}

// hide takes the secrets out of a reply, which may echo them into the log and the dead letters.
func (h *ownHeaders) hide(text string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, secret := range h.secrets {
		text = strings.ReplaceAll(text, secret, "[hidden]")
	}
	return text
}

func isToken(name string) bool {
	return name != "" && isVisible(name) && !strings.ContainsAny(name, ` "(),/:;<=>?@[\]{}`)
}

func isVisible(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}
