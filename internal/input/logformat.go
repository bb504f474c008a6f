package input

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
)

var (
	nginxDirective  = regexp.MustCompile(`(?s)^(?:log_format\s+\S+\s+)?(?:escape=(\w+)\s+)?((?:(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|#[^\n]*\n)\s*)+)(;?)\s*(?:#.*)?$`)
	nginxString     = regexp.MustCompile(`(?s)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|#[^\n]*\n`)
	apacheDirective = regexp.MustCompile(`(?is)^(?:LogFormat\s+|CustomLog\s+(?:"[^"]*"|\S+)\s+)?"((?:[^"\\]|\\.)*)"(?:\s+[\w-]+(?:=\S+)?)?$`)
	apacheField     = regexp.MustCompile(`%[<>]?!?[\d,]*(?:\{([^}]*)\})?[<>]?(\^?[a-zA-Z%]{1}|\^[a-z]{2})`)
	envoyOperator   = regexp.MustCompile(`%[A-Z_]{5,}[%(]`)

	configEscapes = strings.NewReplacer(`\"`, `"`, `\'`, `'`, `\\`, `\`, `\t`, "\t", "\\\r\n", "", "\\\n", "")

	// wholeURL joins the variables that together spell the request's URL.
	wholeURL = strings.NewReplacer(
		"$uri$is_args$args", "$request_uri", "$uri$is_args$query_string", "$request_uri", "${uri}${query_string}", "${request_uri}")
)

// apacheNames gives mod_log_config's letters the names of nginx's variables.
var apacheNames = map[string]string{
	"a": "client_ip", "h": "remote_addr", "l": "ident", "u": "remote_user", "r": "request", "s": "status", "b": "body_bytes_sent", "B": "body_bytes_sent",
	"O": "bytes_sent", "I": "request_length", "D": "duration_us", "T": "request_time", "v": "server_name", "V": "host", "p": "server_port",
	"m": "request_method", "U": "uri", "q": "query_string", "H": "server_protocol", "A": "server_addr", "P": "pid", "f": "request_filename",
}

// parseLogFormat reads what the user pasted: nginx's log_format or Apache's LogFormat, as the
// whole directive or as its text alone.
func parseLogFormat(pasted string) (*pattern, error) {
	pasted = strings.TrimSpace(pasted)
	l, from := &layout{name: "the given nginx log_format", format: pasted}, fromText
	named := strings.HasPrefix(pasted, "log_format")
	switch match := nginxDirective.FindStringSubmatch(pasted); {
	case envoyOperator.MatchString(pasted):
		return nil, errors.New(`write Envoy's operators as nginx's variables, such as "$request" $status $host`)
	case !variable.MatchString(pasted):
		l.name, l.format = "the given Apache LogFormat", fromApache(pasted)
	case match != nil && (named || match[3] != "" || pasted[0] == '\''):
		l.format = ""
		for _, text := range nginxString.FindAllString(match[2], -1) {
			if text[0] != '#' {
				l.format += configEscapes.Replace(text[1 : len(text)-1])
			}
		}
		if match[1] == "json" {
			from = fromEscapedText
		}
	case named:
		return nil, errors.New("the quotes of log_format do not pair up: the shell may have taken some")
	default:
		l.format = configEscapes.Replace(pasted)
	}
	l.format = wholeURL.Replace(strings.TrimSpace(l.format))
	p, err := compile(l, true)
	if err == nil {
		p.source, p.plan = from, &plan{layout: l}
	}
	return p, err
}

// fromApache writes a LogFormat with nginx's variables.
func fromApache(pasted string) string {
	if match := apacheDirective.FindStringSubmatch(pasted); match != nil {
		pasted = match[1]
	}
	return apacheField.ReplaceAllStringFunc(configEscapes.Replace(pasted), func(field string) string {
		match := apacheField.FindStringSubmatch(field)
		argument, letter := match[1], match[2]
		name := apacheNames[letter]
		switch word := strings.ReplaceAll(strings.ToLower(argument), "-", "_"); {
		case letter == "%":
			return "%"
		case letter == "t" && argument == "":
			return "[${time_local}]"
		case letter == "t": // Its format may hold spaces, each of which starts another field.
			return "${formatted_time}" + strings.Repeat(" ${formatted_time}", strings.Count(argument, " "))
		case letter == "T" && (word == "ms" || word == "us"):
			name = "duration_" + word
		case letter == "i":
			name = "http_" + word
		case letter == "o":
			name = "sent_http_" + word
		case letter == "C":
			name = "cookie_" + word
		case name == "":
			name = strings.TrimSuffix(letter+"_"+word, "_")
		}
		return fmt.Sprintf("${%s}", name)
	})
}
