package definitions

import (
	"encoding/base64"
	"errors"

	"github.com/siltmq/siltmq/internal/base/password"
	"github.com/siltmq/siltmq/internal/core/meta"
)

// User is the JSON form of a meta.User.
type User struct {
	Name         string         `json:"name"`
	PasswordHash string         `json:"password_hash"`
	Algorithm    string         `json:"hashing_algorithm"`
	Tags         Tags           `json:"tags"`
	Limits       map[string]int `json:"limits"`
}

// UserOf returns the JSON form of u.
func UserOf(u meta.User) User {
	if u.Limits == nil {
		u.Limits = map[string]int{}
	}
	return User{
		Name:         u.Name,
		PasswordHash: base64.StdEncoding.EncodeToString(u.PasswordHash),
		Algorithm:    u.Algorithm,
		Tags:         u.Tags,
		Limits:       u.Limits,
	}
}

// UserChange is the JSON form in which a user is made or changed. What it
// leaves out stays as it was.
type UserChange struct {
	Name         string         `json:"name"`
	Password     string         `json:"password"`
	PasswordHash *string        `json:"password_hash"`
	Algorithm    string         `json:"hashing_algorithm"`
	Tags         *Tags          `json:"tags"`
	Limits       map[string]int `json:"limits"`
}

// AppliedTo returns user with the change made.
func (r *UserChange) AppliedTo(user meta.User) (_ meta.User, err error) {
	user.Name = r.Name
	if r.Tags != nil {
		user.Tags = *r.Tags
	}
	if r.Limits != nil {
		user.Limits = r.Limits
	}
	switch {
	case r.Password != "" && r.PasswordHash != nil && *r.PasswordHash != "":
		return user, errors.New("give a password or a password_hash, not both")
	case r.Password != "":
		user.PasswordHash = password.Hash(r.Password)
		user.Algorithm = password.SHA256
	case r.PasswordHash != nil:
		user.PasswordHash, err = base64.StdEncoding.DecodeString(*r.PasswordHash)
		if err != nil {
			return user, errors.New("password_hash is not base64")
		}
		user.Algorithm = r.Algorithm
	}
	user.Algorithm, err = password.NormalizeAlgorithm(user.Algorithm)
	if err != nil {
		return user, err
	}
	return user, nil
}

// Permission is the JSON form of a meta.Permission.
type Permission struct {
	User      string `json:"user"`
	VHost     string `json:"vhost"`
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// TopicPermission is the JSON form of a meta.TopicPermission.
type TopicPermission struct {
	User     string `json:"user"`
	VHost    string `json:"vhost"`
	Exchange string `json:"exchange"`
	Write    string `json:"write"`
	Read     string `json:"read"`
}

// PermissionOf returns the JSON form of p.
func PermissionOf(p meta.Permission) Permission { return Permission(p) }

// TopicPermissionOf returns the JSON form of p.
func TopicPermissionOf(p meta.TopicPermission) TopicPermission { return TopicPermission(p) }
