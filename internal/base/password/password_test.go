package password

import (
	"bytes"
	"encoding/base64"
	"testing"
)

func TestKnownHashes(t *testing.T) {
	// Made with Python's hashlib, from the salt 01020304 and "secret".
	for algorithm, encoded := range map[string]string{
		SHA256: "AQIDBDB9kM21iEUzN1lZ+6VReCsdNqS0sERdAQTcY6Xs3PMz",
		SHA512: "AQIDBPhTH2L5HGYB1LWOrn+YpvuQmVOXKGqgsuiJRIZTILRoEvblSJo/WAsym3IZTfuaIaK5KR2o5KwFfTv6KsxfMIE=",
		MD5:    "AQIDBDgk9ci8Lfh6CKE9Y0AUfmU=",
	} {
		hash, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil || !Matches(algorithm, hash, "secret") {
			t.Errorf("%s: the right password is refused (%v)", algorithm, err)
		}
		if Matches(algorithm, hash, "Secret") || Matches("rot13", hash, "secret") ||
			Matches(algorithm, hash[:len(hash)-1], "secret") || Matches(algorithm, append(hash, 0), "secret") ||
			Matches(algorithm, nil, "") {
			t.Errorf("%s: a wrong password, algorithm or hash is accepted", algorithm)
		}
	}
}

func TestHash(t *testing.T) {
	a, b := Hash("pä\x00ss"), Hash("pä\x00ss")
	if bytes.Equal(a, b) || !Matches(SHA256, a, "pä\x00ss") || !Matches("", b, "pä\x00ss") {
		t.Errorf("hashes %x and %x must differ and both hold", a, b)
	}
}

func TestNormalizeAlgorithm(t *testing.T) {
	for name, want := range map[string]string{"": SHA256, "SHA-512": SHA512, "md5": MD5, SHA512: SHA512, "sha1": ""} {
		if got, err := NormalizeAlgorithm(name); got != want || (err != nil) != (want == "") {
			t.Errorf("%q: got %q, %v", name, got, err)
		}
	}
}
