package replay

import (
	"encoding/json"
	"regexp"
	"strings"
)

// dockerPiece is the length at which Docker cuts a line.
const dockerPiece = 16 << 10

var criPrefix = regexp.MustCompile(`^` + isoTime + ` (stdout|stderr) ([FP])(?: |$)`)

// containerLog reads the files of container runtimes: Docker's json-file, and CRI's.
// They cut a long line into pieces. A later piece begins with text that the
// client chose, so it must never be read as a line of its own.
// The map holds the line so far on each stream, as the streams' pieces can alternate.
type containerLog map[string][]byte

// unwrap returns the container's line once it is whole. Any other line is returned as it is.
func (c containerLog) unwrap(line string) (string, error) {
	stream, text, more := cutRecord(line)
	whole, continued := c[stream]
	if !more && !continued {
		return text, nil
	}
	if len(whole) <= maxLine {
		whole = append(whole, text...)
	}
	if more {
		c[stream] = whole
		return "", errNoEntry
	}
	delete(c, stream)
	if len(whole) > maxLine {
		return "", errLongLine
	}
	return string(whole), nil
}

// cutRecord says whether more of the text follows in the stream's next record.
func cutRecord(line string) (stream, text string, more bool) {
	if m := criPrefix.FindStringSubmatch(line); m != nil {
		return m[1], line[len(m[0]):], m[2] == "P"
	}
	if strings.HasPrefix(line, `{"log":`) {
		var record struct{ Log, Stream string }
		if json.Unmarshal([]byte(line), &record) == nil && (record.Stream == "stdout" || record.Stream == "stderr") {
			return record.Stream, record.Log, len(record.Log) >= dockerPiece && !strings.HasSuffix(record.Log, "\n")
		}
	}
	return "", line, false
}
