package rabbitmq

import (
	"path"
	"regexp"
	"strconv"
	"strings"
)

// Other is a store of messages that is not read.
type Other struct {
	// Type is "quorum", "stream" or "delayed".
	Type string
	// File is relative to the node's directory.
	File string
	// VHost and Name are empty unless the files spell them out.
	VHost, Name string
}

func (n *Node) addOthers() error {
	systems, err := n.subdirectories("quorum")
	if err != nil {
		return err
	}
	for _, system := range systems {
		dirs, err := n.subdirectories(system)
		if err != nil {
			return err
		}
		for _, dir := range dirs {
			vhost, name := quorumName(readSmall(n.files, dir+"/config"))
			n.Others = append(n.Others, Other{Type: "quorum", File: dir, VHost: vhost, Name: name})
		}
	}
	streams, err := n.subdirectories("stream")
	if err != nil {
		return err
	}
	for _, dir := range streams {
		n.Others = append(n.Others, Other{Type: "stream", File: dir})
	}
	// The plugin for delayed messages keeps them in a Mnesia table, beside a table that indexes it.
	entries, err := n.list(".")
	for _, e := range entries {
		name := e.Name()
		if strings.HasPrefix(name, "rabbit_delayed_message") && path.Ext(name) == ".DCD" && !strings.HasSuffix(name, "_index.DCD") {
			n.Others = append(n.Others, Other{Type: "delayed", File: name})
		}
	}
	return err
}

// printedBinary is a binary as Erlang prints it: a string, or a list of bytes.
const printedBinary = `\s*<<("(?:[^"\\]|\\.)*"|[0-9,\s]*)(?:/utf8)?>>`

var queueResource = regexp.MustCompile(`queue_resource\s*=>\s*\{resource,` + printedBinary + `,\s*queue,` + printedBinary)

// quorumName finds a quorum queue's name in its Raft configuration.
func quorumName(config []byte) (vhost, name string) {
	match := queueResource.FindSubmatch(config)
	if match == nil {
		return "", ""
	}
	vhost, vhostOK := parsePrinted(string(match[1]))
	name, nameOK := parsePrinted(string(match[2]))
	if !vhostOK || !nameOK {
		return "", ""
	}
	return vhost, name
}

func parsePrinted(printed string) (text string, ok bool) {
	if strings.HasPrefix(printed, `"`) {
		text, err := strconv.Unquote(printed)
		return text, err == nil
	}
	var bytes []byte
	for number := range strings.SplitSeq(printed, ",") {
		b, err := strconv.ParseUint(strings.TrimSpace(number), 10, 8)
		if err != nil {
			return "", false
		}
		bytes = append(bytes, byte(b))
	}
	return string(bytes), true
}
