package ctl

import (
	"encoding/base64"
	"strings"

	"github.com/siltmq/siltmq/internal/base/password"
)

var userCommands = []command{
	{usage: "list_users [<column>...]", about: "List users", banner: "Listing users ...", list: &listing{path: "users?sort=name", columns: "user=name tags"}},
	{
		usage: "add_user <user> [<password>] [--pre-hashed-password]", about: "Add a user, with no tags or permissions",
		banner: `Adding user "{user}" ...`, run: addUser,
	},
	{usage: "delete_user <user>", about: "Delete a user", banner: `Deleting user "{user}" ...`, run: clearing(userPath)},
	{
		usage: "change_password <user> [<password>]", about: "Set a user's password",
		banner: `Changing password for user "{user}" ...`, run: ofUser(changePassword),
	},
	{
		usage: "clear_password <user>", about: "Stop a user from logging in with a password", banner: `Clearing password for user "{user}" ...`,
		run: ofUser(func(c *call) error { return c.put(userPath, object{"password_hash": ""}) }),
	},
	{
		usage: "set_user_tags <user> [<tag>...]", about: "Replace a user's tags", banner: `Setting tags for user "{user}" to [{tag}] ...`,
		run: ofUser(func(c *call) error { return c.put(userPath, object{"tags": strings.Join(c.rest, ",")}) }),
	},
	{
		usage: "authenticate_user <user> [<password>]", about: "Check a user's password",
		banner: `Authenticating user "{user}" ...`, run: authenticateUser,
	},
	{usage: "hash_password [<password>]", about: "Print a password's hash, for a definitions file", run: hashPassword},
}

const (
	userPath   = "users/{user}"
	noSuchUser = `User "{user}" does not exist`
	// userProbe cannot be taken for another route, whatever the name.
	userProbe = "users/{user}/permissions"
)

// ofUser makes an action fail for a missing user, whom a PUT would create.
func ofUser(run action) action {
	return func(c *call) error {
		if err := c.get(userProbe, nil); err != nil {
			return c.ifMissing(err, exitNoUser, noSuchUser)
		}
		return run(c)
	}
}

func addUser(c *call) error {
	text, err := c.password()
	if err != nil {
		return err
	}
	if err := c.get(userProbe, nil); err == nil {
		return fail(exitSoftware, `User "%s" already exists`, c.values["user"])
	} else if !isMissing(err) {
		return err
	}
	key := "password"
	if c.has("pre-hashed-password") || text == "" {
		key = "password_hash"
	}
	if err := c.put(userPath, object{key: text, "tags": ""}); err != nil {
		return err
	}
	c.inform("Done. The user can use no virtual host until set_permissions allows it.")
	return nil
}

func changePassword(c *call) error {
	text, err := c.password()
	if err != nil {
		return err
	}
	if text == "" {
		return fail(exitUsage, "the password is empty; clear_password removes one")
	}
	return c.put(userPath, object{"password": text})
}

// authenticateUser checks the stored hash. A login would also test the user's
// tags and where the request comes from.
func authenticateUser(c *call) error {
	text, err := c.password()
	if err != nil {
		return err
	}
	var user struct {
		Hash      []byte `json:"password_hash"`
		Algorithm string `json:"hashing_algorithm"`
	}
	if err := c.get(userPath, &user); err != nil && !isMissing(err) {
		return err
	}
	if !password.Matches(user.Algorithm, user.Hash, text) {
		return fail(exitData, `failed to authenticate user "%s"`, c.values["user"])
	}
	return c.conclude("Success")
}

func hashPassword(c *call) error {
	text, err := c.password()
	if err != nil {
		return err
	}
	c.printValue(base64.StdEncoding.EncodeToString(password.Hash(text)))
	return nil
}
