package mgmt

import (
	"encoding/binary"
	"strings"
	"testing"
	"unicode/utf16"
)

func TestBodiesAreTakenAsEditorsSaveThem(t *testing.T) {
	const body = "\ufeff" + `{"value":"zürich 🐇"}`
	littleEndian, _ := binary.Append(nil, binary.LittleEndian, utf16.Encode([]rune(body)))
	bigEndian, _ := binary.Append(nil, binary.BigEndian, utf16.Encode([]rune(body)))
	r := newRig(t)
	for name, content := range map[string]string{"utf8": body, "le": string(littleEndian), "be": string(bigEndian)} {
		r.want(201, "PUT /api/global-parameters/"+name, content)
		r.wantJSON("GET /api/global-parameters/"+name, "", `{"name":"`+name+`","value":"zürich 🐇"}`)
	}
}

func TestBodyWithInvalidUTF8IsRefused(t *testing.T) {
	r := newRig(t)
	for _, mark := range []string{"", "\ufeff"} {
		got := r.want(400, "PUT /api/global-parameters/p", mark+"{\"value\":\"z\xfcrich\"}")
		if !strings.Contains(got, "the body is not UTF-8") {
			t.Errorf("after %q: %s", mark, got)
		}
	}
}
