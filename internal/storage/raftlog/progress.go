package raftlog

import (
	"bytes"

	"github.com/siltmq/siltmq/internal/base/varint"
)

// Progress is a replica's Raft state.
type Progress struct {
	// Member is the node's id in the group. It is zero until the replica is first used.
	Member               uint64
	Term, Vote, Commit   uint64
	Applied, AppliedTerm uint64
	// Membership means nothing to the log, and is as of Applied.
	Membership []byte
}

// Append encodes p.
func (p *Progress) Append(dst []byte) []byte {
	dst = varint.Append(dst, p.Member, p.Term, p.Vote, p.Commit, p.Applied, p.AppliedTerm)
	return varint.AppendBytes(dst, p.Membership)
}

// ReadProgress reverses Append, and keeps nothing of the input.
func ReadProgress(in *varint.Reader) (p Progress) {
	p.Member = in.Uint()
	p.Term = in.Uint()
	p.Vote = in.Uint()
	p.Commit = in.Uint()
	p.Applied = in.Uint()
	p.AppliedTerm = in.Uint()
	if membership := in.Bytes(); len(membership) > 0 {
		p.Membership = bytes.Clone(membership)
	}
	return p
}
