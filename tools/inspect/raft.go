package inspect

import (
	"cmp"
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/ledger"
)

// raftProgress is a replica's Raft state.
type raftProgress struct {
	Member      uint64   `json:"member"`
	Term        uint64   `json:"term"`
	Vote        uint64   `json:"vote"`
	Commit      uint64   `json:"commit"`
	Applied     uint64   `json:"applied"`
	AppliedTerm uint64   `json:"applied_term"`
	Voters      []uint64 `json:"voters"`
	Learners    []uint64 `json:"learners,omitempty"`
}

func describeProgress(p *ledger.Progress) *raftProgress {
	described := &raftProgress{
		Member:      p.Member,
		Term:        p.Term,
		Vote:        p.Vote,
		Commit:      p.Commit,
		Applied:     p.Applied,
		AppliedTerm: p.AppliedTerm,
		Voters:      []uint64{},
		Learners:    nil,
	}
	members := varint.NewReader(p.Membership)
	members.Uint() // how many there should be
	for range members.Count(1) {
		described.Voters = append(described.Voters, members.Uint())
	}
	for len(members.Rest()) > 0 {
		described.Learners = append(described.Learners, members.Uint())
	}
	return described
}

// replicaRow is how a stored replica stands.
type replicaRow struct {
	*raftProgress
	LastIndex uint64 `json:"last_index"`
	// Unapplied counts the messages in the entries after Applied.
	Unapplied int64 `json:"unapplied_messages"`
	Damaged   bool  `json:"damaged,omitempty"`
}

func describeReplica(q *ledger.Queue) *replicaRow {
	status, ok := q.ReplicaStatus()
	if !ok {
		return nil
	}
	row := &replicaRow{raftProgress: describeProgress(&status.Progress), LastIndex: status.LastIndex, Damaged: status.Damaged}
	for range q.Unapplied {
		row.Unapplied++
	}
	return row
}

func (p *page) replicas(rows []queueRow) {
	table := [][]string{{"RAFT LOG", "MEMBER", "VOTERS", "TERM", "APPLIED", "LAST", "UNAPPLIED MESSAGES", ""}}
	for _, row := range rows {
		if r := row.Raft; r != nil {
			remark := ""
			if r.Damaged {
				remark = "has lost data"
			}
			table = append(table, []string{
				row.String(), fmt.Sprint(r.Member), fmt.Sprint(r.Voters), fmt.Sprint(r.Term), fmt.Sprint(r.Applied), fmt.Sprint(r.LastIndex),
				humanize.Comma(r.Unapplied), remark,
			})
		}
	}
	if len(table) > 1 {
		p.line("")
		p.table("lrlrrrrl", table)
	}
}

// dumpedRaft is a replica's record, apart from what it removes.
type dumpedRaft struct {
	Group    queueName      `json:"group"`
	Entry    *dumpedEntry   `json:"entry,omitempty"`
	Request  *dumpedRequest `json:"request,omitempty"`
	Returns  []dumpedReturn `json:"returns,omitempty"`
	Progress *raftProgress  `json:"progress,omitempty"`
	NextSeq  uint64         `json:"next_seq,omitempty"`
	Turn     uint64         `json:"turn,omitempty"`
}

type dumpedEntry struct {
	Index    uint64 `json:"index"`
	Term     uint64 `json:"term"`
	Holds    string `json:"holds"`
	DataSize int    `json:"data_size"`
}

type dumpedRequest struct {
	Node    uint64 `json:"node"`
	Boot    uint64 `json:"boot,string"`
	Number  uint64 `json:"number"`
	Floor   uint64 `json:"floor"`
	Refused []int  `json:"refused,omitempty"`
}

type dumpedReturn struct {
	Seq        uint64 `json:"seq"`
	Deliveries uint32 `json:"deliveries"`
}

func contentOf(r *ledger.RaftRecord) string {
	switch {
	case r.Command != nil:
		return "command"
	case r.Entry.Type != 0:
		return "membership"
	case len(r.Entry.Data) == 0:
		return "nothing"
	}
	return "definitions"
}

func (d *dumper) describeRaft(r *ledger.RaftRecord) (dumped *dumpedRaft, removes []removal) {
	dumped = &dumpedRaft{Group: d.view.names.queue(r.Queue), NextSeq: r.NextSeq}
	if e := r.Entry; e != nil {
		dumped.Entry = &dumpedEntry{Index: e.Index, Term: e.Term, Holds: contentOf(r), DataSize: len(e.Data)}
	}
	if r.Progress != nil {
		dumped.Progress = describeProgress(r.Progress)
	}
	c := cmp.Or(r.Command, new(ledger.Command))
	dumped.Turn = c.Turn
	if c.Seq != 0 {
		dumped.Request = &dumpedRequest{Node: c.Node, Boot: c.Boot, Number: c.Seq, Floor: c.Floor, Refused: c.Refused}
	}
	for _, back := range c.Returned {
		dumped.Returns = append(dumped.Returns, dumpedReturn(back))
	}
	for _, gone := range c.Gone() {
		removes = append(removes, removal{queueName: dumped.Group, From: gone.From, Count: gone.To - gone.From})
	}
	if c.Purge {
		removes = append(removes, removal{queueName: dumped.Group, From: c.PurgeFrom})
	}
	return dumped, removes
}

func (p *page) raft(r *dumpedRaft) {
	p.field("group", "%s", r.Group)
	if e := r.Entry; e != nil {
		p.field("entry", "index %d, term %d: %s, %s", e.Index, e.Term, e.Holds, size(int64(e.DataSize)))
	}
	if q := r.Request; q != nil {
		p.field("request", "%d of node %d, boot %d; all below %d are answered", q.Number, q.Node, q.Boot, q.Floor)
		if len(q.Refused) > 0 {
			p.field("refused", "its messages %v", q.Refused)
		}
	}
	for _, back := range r.Returns {
		p.field("returned", "seq %d, delivered %s", back.Seq, counted(int64(back.Deliveries), "time"))
	}
	if s := r.Progress; s != nil {
		p.field("progress", "member %d, term %d, vote %d, commit %d, applied %d of term %d", s.Member, s.Term, s.Vote, s.Commit, s.Applied, s.AppliedTerm)
		p.field("replicas", "voters %v, learners %v", s.Voters, s.Learners)
	}
	if r.Turn != 0 {
		p.field("turn", "to generation %d of its sharded queue", r.Turn)
	}
	if r.NextSeq != 0 {
		p.field("next seq", "%d", r.NextSeq)
	}
}
