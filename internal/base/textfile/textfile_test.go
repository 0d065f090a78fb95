package textfile

import "testing"

func TestDecode(t *testing.T) {
	for content, want := range map[string]string{
		"":                              "",
		"\xff":                          "\xff",
		"aé":                            "aé",
		"\ufeffaé":                      "aé",
		"\xff\xfe":                      "",
		"\xff\xfea\x00\xe9\x00":         "aé",
		"\xfe\xff\x00a\xd8\x3d\xdc\x07": "a🐇",
	} {
		if got := string(Decode([]byte(content))); got != want {
			t.Errorf("%q: got %q, want %q", content, got, want)
		}
	}
}
