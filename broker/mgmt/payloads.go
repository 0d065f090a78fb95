package mgmt

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"unicode/utf8"
)

// payloadPiece is how much of a body is escaped at a time. As one JSON string,
// a body can take six times its size.
const payloadPiece = 16 << 10

// writeMessages answers with a JSON array of messages between before and after.
// It encodes their payloads in pieces, straight to the client.
func writeMessages[M interface{ content() *messageJSON }](c *call, before string, messages []M, after string) error {
	c.response.Header().Set("Content-Type", "application/json")
	c.response.WriteHeader(http.StatusOK)
	out := bufio.NewWriter(c.response) // which keeps its first error for Flush
	_, _ = out.WriteString(before + "[")
	for i, m := range messages {
		fields, err := json.Marshal(m)
		if err != nil {
			return err
		}
		if i > 0 {
			_ = out.WriteByte(',')
		}
		_, _ = out.Write(bytes.TrimSuffix(fields, []byte("}")))
		_, _ = out.WriteString(`,"payload":"`)
		m.content().writePayload(out)
		_, _ = out.WriteString(`"}`)
	}
	_, _ = out.WriteString("]" + after + "\n")
	return out.Flush()
}

func (m *messageJSON) content() *messageJSON { return m }

func (m *messageJSON) writePayload(out *bufio.Writer) {
	if m.Encoding == "base64" {
		encoder := base64.NewEncoder(base64.StdEncoding, out)
		_, _ = encoder.Write(m.payload)
		_ = encoder.Close()
		return
	}
	for rest := m.payload; len(rest) > 0; {
		end := min(len(rest), payloadPiece)
		for end < len(rest) && !utf8.RuneStart(rest[end]) {
			end++
		}
		quoted, _ := json.Marshal(string(rest[:end])) // a string always has a JSON form
		_, _ = out.Write(quoted[1 : len(quoted)-1])
		rest = rest[end:]
	}
}

// withoutCutCharacter keeps text from turning into base64 because it was truncated.
func withoutCutCharacter(payload []byte) []byte {
	for end := len(payload) - 1; end >= max(len(payload)-utf8.UTFMax+1, 0); end-- {
		if !utf8.FullRune(payload[end:]) && utf8.Valid(payload[:end]) {
			return payload[:end]
		}
	}
	return payload
}
