// Package password makes and checks RabbitMQ's salted password hashes, for the
// broker and for ctl. It keeps no state.
package password

import (
	"crypto/md5" //nolint:gosec // old RabbitMQ exports hold MD5 hashes
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"fmt"
	"hash"
	"strings"
)

// The hashing algorithms, under the names that RabbitMQ's definitions use.
const (
	SHA256 = algorithmPrefix + "sha256"
	SHA512 = algorithmPrefix + "sha512"
	MD5    = algorithmPrefix + "md5"
)

const (
	algorithmPrefix = "rabbit_password_hashing_"
	saltSize        = 4
)

var algorithms = map[string]func() hash.Hash{SHA256: sha256.New, SHA512: sha512.New, MD5: md5.New}

// NormalizeAlgorithm returns the constant for name, which may be in any case and
// may be short, like "SHA-512". The empty name means SHA256.
func NormalizeAlgorithm(name string) (string, error) {
	if name == "" {
		return SHA256, nil
	}
	short := strings.TrimPrefix(strings.ToLower(name), algorithmPrefix)
	full := algorithmPrefix + strings.Replace(short, "sha-", "sha", 1)
	if algorithms[full] == nil {
		return "", fmt.Errorf("unknown password hashing algorithm %q: use %s, %s or %s", name, SHA256, SHA512, MD5)
	}
	return full, nil
}

// Hash returns a fresh salt followed by the SHA256 hash of the salt and
// the password.
func Hash(password string) []byte {
	var salt [saltSize]byte
	_, _ = rand.Read(salt[:]) // never fails
	return salted(sha256.New(), salt, password)
}

// Matches reports whether hash was made from password. An empty hash or an
// unknown algorithm matches nothing but takes the same work, so check an unknown
// user against a nil hash and the time taken will not give away who exists.
func Matches(algorithm string, hash []byte, password string) bool {
	algorithm, err := NormalizeAlgorithm(algorithm)
	if err != nil {
		algorithm = SHA256
		hash = nil
	}
	var salt [saltSize]byte
	copy(salt[:], hash)
	got := salted(algorithms[algorithm](), salt, password)
	want := make([]byte, len(got))
	copy(want, hash)
	return subtle.ConstantTimeCompare(got, want) == 1 && len(hash) == len(got)
}

func salted(h hash.Hash, salt [saltSize]byte, password string) []byte {
	h.Write(salt[:])
	h.Write([]byte(password))
	return h.Sum(salt[:])
}
