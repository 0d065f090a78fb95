package inspect

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"github.com/siltmq/siltmq/internal/base/varint"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/queuemachine"
	"github.com/siltmq/siltmq/internal/storage/raftlog"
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

func describeProgress(p *raftlog.Progress) *raftProgress {
	described := &raftProgress{
		Member:      p.Member,
		Term:        p.Term,
		Vote:        p.Vote,
		Commit:      p.Commit,
		Applied:     p.Applied,
		AppliedTerm: p.AppliedTerm,
		Voters:      []uint64{},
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

func (d describer) raft(group uint64) *dumpedRaft {
	d.dumped.dumpedRaft = &dumpedRaft{Group: d.view.names.queue(group)}
	return d.dumped.dumpedRaft
}

func (d describer) Entry(group uint64, e raftlog.Entry) error {
	entry := &dumpedEntry{Index: e.Index, Term: e.Term, DataSize: len(e.Data)}
	d.raft(group).Entry = entry
	switch {
	case e.HasCommand(group):
		entry.Holds = "command"
		if c, ok := queuemachine.DecodeCommand(e.Data); ok {
			d.command(&c)
		}
	case e.Type != 0:
		entry.Holds = "membership"
	case len(e.Data) == 0:
		entry.Holds = "nothing"
	default:
		entry.Holds = "definitions"
	}
	return nil
}

func (d describer) Progress(group uint64, p raftlog.Progress) error {
	d.raft(group).Progress = describeProgress(&p)
	return nil
}

func (d describer) Prune(group uint64, settled *queuemachine.Command) error {
	d.raft(group)
	d.command(settled)
	return nil
}

func (d describer) Install(group uint64, p raftlog.Progress, outline *queuemachine.Outline) error {
	dumped := d.raft(group)
	dumped.Progress = describeProgress(&p)
	dumped.NextSeq = outline.NextSeq
	d.command(&outline.Settled)
	return nil
}

// command follows raft.
func (d describer) command(c *queuemachine.Command) {
	dumped := d.dumped
	dumped.Turn = c.Epoch
	if c.Seq != 0 {
		dumped.Request = &dumpedRequest{Node: c.Node, Boot: c.Boot, Number: c.Seq, Floor: c.Floor, Refused: c.Refused}
	}
	for _, back := range c.Returned {
		dumped.Returns = append(dumped.Returns, dumpedReturn(back))
	}
	for _, gone := range c.Gone() {
		dumped.Removes = append(dumped.Removes, removal{queueName: dumped.Group, From: gone.From, Count: gone.To - gone.From}.noting(c.Left))
	}
	if c.Purge {
		dumped.Removes = append(dumped.Removes, removal{queueName: dumped.Group, From: c.PurgeFrom}.noting(c.Left))
	}
	dumped.addRewinds(dumped.Group, 0, c.Rewind)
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
