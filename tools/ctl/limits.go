package ctl

const vhostLimitsPath = "parameters/vhost-limits/{vhost}/limits"

var limitCommands = []command{
	{usage: "list_vhost_limits [--global]", about: "List the limits of a virtual host, or of all", run: listingLimits("vhost")},
	{
		usage: "set_vhost_limits <definition>", about: `Replace a virtual host's limits, such as {"max-queues":100}`,
		banner: `Setting vhost limits to "{definition}" for vhost "{vhost}" ...`, run: settingValue(vhostLimitsPath, "definition"),
	},
	{usage: "clear_vhost_limits", about: "Remove a virtual host's limits", banner: `Clearing vhost "{vhost}" limits ...`, run: clearing(vhostLimitsPath)},
	{usage: "list_user_limits [--user=NAME] [--global]", about: "List the limits of a user, or of all", run: listingLimits("user")},
	{
		usage: "set_user_limits <user> <definition>", about: `Add to a user's limits, such as {"max-channels":10}`,
		banner: `Setting user limits to "{definition}" for user "{user}" ...`, run: setUserLimits,
	},
	{
		usage: "clear_user_limits <user> <limit>", about: "Remove max-connections, max-channels or all",
		banner: `Clearing "{limit}" limit for user "{user}" ...`, run: ofUser(clearUserLimits),
	},
}

// listingLimits returns an action that prints the limits of one "vhost" or
// "user" as a JSON object, or those of all as a table.
func listingLimits(owner string) action {
	return func(c *call) error {
		path := owner + "-limits"
		whose := "all " + owner + "s"
		one := c.has(owner) && !c.has("global")
		if one {
			path += "/{" + owner + "}"
			whose = owner + ` "` + c.values[owner] + `"`
		}
		c.inform("Listing limits for " + whose + " ...")
		var items []object
		if err := c.get(path, &items); err != nil {
			return c.ifMissing(err, exitNoUser, noSuchUser)
		}
		limits := "{}"
		rows := [][]any{}
		for _, item := range items {
			limits = jsonText(item["value"])
			rows = append(rows, []any{item[owner], limits})
		}
		if one {
			c.line(limits)
		} else {
			c.printTable([]string{owner, "limits"}, rows)
		}
		return nil
	}
}

// setUserLimits makes one change, so that a bad limit leaves the others unset.
func setUserLimits(c *call) error {
	var user struct{ Limits map[string]int }
	if err := c.get(userPath, &user); err != nil {
		return c.ifMissing(err, exitNoUser, noSuchUser)
	}
	if err := c.decode("definition", &user.Limits); err != nil {
		return err
	}
	return c.put(userPath, object{"limits": user.Limits})
}

func clearUserLimits(c *call) error {
	switch c.values["limit"] {
	case "all":
		return c.put(userPath, object{"limits": object{}})
	case "max-connections", "max-channels":
		return c.delete("user-limits/{user}/{limit}")
	}
	return fail(exitUsage, "<limit> must be max-connections, max-channels or all")
}
