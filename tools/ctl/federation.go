package ctl

import (
	"fmt"
	"slices"
)

const (
	federationPath = "federation-links"
	// federationDetails are the columns that no command shows unasked.
	federationDetails = "uri node last_error warning forwarded pending backlog last_message"
)

var federationCommands = []command{
	{
		usage: "list_federation_links [<column>...]", about: "List a virtual host's federation links",
		banner: `Listing federation links for vhost "{vhost}" ...`,
		list: &listing{
			path: federationPath + "/{vhost}", columns: "id type exchange queue upstream status error",
			more: "vhost upstream_exchange upstream_queue last_changed=timestamp " + federationDetails,
		},
	},
	{
		usage: "federation_status [<column>...] [--only-down]", about: "List the federation links of all virtual hosts",
		banner: "Listing federation links ...",
		list: &listing{
			load: loadFederationLinks, more: federationDetails,
			columns: "id vhost type exchange upstream_exchange queue upstream_queue upstream status last_changed=timestamp error",
		},
	},
	{
		usage: "restart_federation_link <id>", about: "Make a federation link connect anew",
		banner: "Restarting federation link {id} ...", run: restartFederationLink,
	},
}

func loadFederationLinks(c *call) (links []object, err error) {
	err = c.get(federationPath, &links)
	return slices.DeleteFunc(links, func(l object) bool { return c.has("only-down") && l["status"] == "running" }), err
}

// restartFederationLink needs no vhost, since an id is unique among them all.
func restartFederationLink(c *call) error {
	const missing = "Federation link '{id}' does not exist"
	links, err := loadFederationLinks(c)
	if err != nil {
		return err
	}
	for _, l := range links {
		if l["id"] == c.values["id"] {
			c.values["vhost"] = fmt.Sprint(l["vhost"])
			c.values["node"] = fmt.Sprint(l["node"])
			return deleting(federationPath+"/vhost/{vhost}/{id}/{node}/restart", exitData, missing)(c)
		}
	}
	return fail(exitData, "%s", c.expand(missing))
}
