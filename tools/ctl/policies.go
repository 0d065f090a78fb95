package ctl

import (
	"cmp"
	"encoding/json"
	"slices"
)

const (
	policyArguments = " <name> <pattern> <definition> [--priority=NUMBER] [--apply-to=KIND]"
	policyColumns   = "vhost name pattern apply-to definition priority"

	policyPath          = "policies/{vhost}/{name}"
	operatorPolicyPath  = "operator-policies/{vhost}/{name}"
	parameterPath       = "parameters/{component}/{vhost}/{name}"
	globalParameterPath = "global-parameters/{name}"
)

// The banners leave out parameters' values, which often hold a URI with a password.
var policyCommands = []command{
	{
		usage: "list_policies [<column>...]", about: "List policies", banner: `Listing policies for vhost "{vhost}" ...`,
		list: &listing{path: "policies/{vhost}", columns: policyColumns, derive: asJSON("definition")},
	},
	{
		usage: "set_policy" + policyArguments, about: "Apply a JSON object of settings to the names that match",
		banner: `Setting policy "{name}" for pattern "{pattern}" to "{definition}" for vhost "{vhost}" ...`, run: settingPolicy(policyPath, "all"),
	},
	{
		usage: "clear_policy <name>", about: "Remove a policy", banner: `Clearing policy "{name}" on vhost "{vhost}" ...`,
		run: deleting(policyPath, exitUnavailable, `Policy "{name}" does not exist`),
	},
	{
		usage: "list_operator_policies [<column>...]", about: "List operator policies", banner: `Listing operator policy overrides for vhost "{vhost}" ...`,
		list: &listing{path: "operator-policies/{vhost}", columns: policyColumns, derive: asJSON("definition")},
	},
	{
		usage: "set_operator_policy" + policyArguments, about: "Set a policy that caps what users can ask for",
		banner: `Setting operator policy override "{name}" for pattern "{pattern}" to "{definition}" for vhost "{vhost}" ...`,
		run:    settingPolicy(operatorPolicyPath, "queues"),
	},
	{
		usage: "clear_operator_policy <name>", about: "Remove an operator policy", banner: `Clearing operator policy "{name}" on vhost "{vhost}" ...`,
		run: deleting(operatorPolicyPath, exitUnavailable, `Operator policy "{name}" does not exist`),
	},
	{
		usage: "list_parameters [<column>...]", about: "List a virtual host's parameters", banner: `Listing runtime parameters for vhost "{vhost}" ...`,
		list: &listing{load: loadParameters, columns: "component name value", derive: asJSON("value")},
	},
	{
		usage: "set_parameter <component> <name> <value>", about: "Set a parameter to a JSON value",
		banner: `Setting runtime parameter "{name}" for component "{component}" in vhost "{vhost}" ...`, run: settingValue(parameterPath, "value"),
	},
	{
		usage: "clear_parameter <component> <name>", about: "Remove a parameter",
		banner: `Clearing runtime parameter "{name}" for component "{component}" on vhost "{vhost}" ...`,
		run:    deleting(parameterPath, exitUnavailable, `Parameter "{name}" of component "{component}" does not exist`),
	},
	{
		usage: "list_global_parameters [<column>...]", about: "List global parameters", banner: "Listing global runtime parameters ...",
		list: &listing{path: "global-parameters", columns: "name value", derive: asJSON("value")},
	},
	{
		usage: "set_global_parameter <name> <value>", about: "Set a global parameter to a JSON value",
		banner: `Setting global runtime parameter "{name}" ...`, run: settingValue(globalParameterPath, "value"),
	},
	{
		usage: "clear_global_parameter <name>", about: "Remove a global parameter", banner: `Clearing global runtime parameter "{name}" ...`,
		run: deleting(globalParameterPath, exitUnavailable, `Global parameter "{name}" does not exist`),
	},
}

func settingPolicy(path, applyTo string) action {
	return func(c *call) error {
		var definition json.RawMessage
		priority, err := c.integer("priority")
		if err != nil {
			return err
		}
		if err := c.decode("definition", &definition); err != nil {
			return err
		}
		return c.put(path, object{
			"pattern": c.values["pattern"], "definition": definition, "priority": priority, "apply-to": cmp.Or(c.values["apply-to"], applyTo),
		})
	}
}

// settingValue returns an action that sets a parameter to a JSON argument.
func settingValue(path, argument string) action {
	return func(c *call) error {
		var value json.RawMessage
		if err := c.decode(argument, &value); err != nil {
			return err
		}
		return c.put(path, object{"value": value})
	}
}

// loadParameters filters here, as the API selects by vhost only within a component.
func loadParameters(c *call) (parameters []object, err error) {
	if err := c.get(vhostProbe, nil); err != nil {
		return nil, err
	}
	err = c.get("parameters", &parameters)
	return slices.DeleteFunc(parameters, func(p object) bool { return p["vhost"] != c.values["vhost"] }), err
}
