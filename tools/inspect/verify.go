package inspect

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/internal/base/printable"
	"github.com/siltmq/siltmq/internal/core/claims"
	"github.com/siltmq/siltmq/internal/core/meta"
	"github.com/siltmq/siltmq/internal/storage/ledger"
	"github.com/siltmq/siltmq/internal/storage/records"
	"github.com/siltmq/siltmq/internal/storage/repair"
	"github.com/siltmq/siltmq/msgstore"
)

// maxFaults bounds the faults that are listed. All are counted.
const maxFaults = 1000

type fault struct {
	File string `json:"file"`
	*place
	Queues []queueName `json:"queues,omitempty"`
	Reason string      `json:"reason"`
}

type verdict struct {
	OK bool `json:"ok"`
	// Running says that a broker was running, and Loose that only single files were checked.
	Running bool `json:"broker_running,omitempty"`
	Loose   bool `json:"single_files,omitempty"`
	// Opens says whether the engine can recover the ledger.
	Opens     bool  `json:"opens"`
	Bytes     int64 `json:"bytes"`
	Records   int64 `json:"records"`
	Entries   int64 `json:"index_entries"`
	Summaries int64 `json:"summaries"`
	// Mended counts the queued messages that are damaged and have an intact copy.
	Mended     int64   `json:"mended,omitempty"`
	FaultCount int64   `json:"fault_count"`
	Faults     []fault `json:"faults"`
}

type verifier struct {
	*Inspector
	verdict
	*view
	bar *progress
	// stored and found are empty unless the ledger opens.
	stored []ledger.Contents
	found  claims.Findings
	// definitionFaults are those of FaultCount that lie outside the ledger.
	definitionFaults int64
	// What was reported, so that a second check does not repeat it.
	damagedRecords map[msgstore.Address][]uint64 // with the queues that were named
	damagedIndexes map[string]bool
}

// Verify checks everything that is stored. It fails if it finds a fault.
func (in *Inspector) Verify() error {
	if in.isRabbitMQ() {
		return in.withRabbitMQ((*rabbit).verify)
	}
	where, err := in.locate()
	if err != nil {
		return err
	}
	var inUse error
	if !where.aside {
		unlock, err := in.exclude("verify", false)
		if err == nil {
			defer unlock()
		} else if inUse = err; !errors.Is(err, errInUse) {
			return err
		}
	}
	names, err := readCatalog(&where)
	if err != nil {
		return err
	}
	if inUse != nil && !names.locked { // a repair or a backup is at work
		return inUse
	}
	v, err := in.check(where, names)
	if err != nil {
		return err
	}
	if err := in.print(&v.verdict, func(p *page) { p.verdict(&v.verdict) }); err != nil || v.OK {
		return err
	}
	advice := fmt.Sprintf("\"siltmq inspect repair %s\" says what can be saved", in.Dir)
	if where.aside {
		advice = fmt.Sprintf("\"siltmq inspect dump %s\" prints what is intact", in.Dir)
	} else if v.Running {
		advice = "\"siltmq ctl scrub\" names the queued messages that they cost, and fetches those that other replicas have"
	}
	return fmt.Errorf("found %s; %s", counted(v.FaultCount, "fault"), advice)
}

// checkStopped is check for a repair.
func (in *Inspector) checkStopped() (*verifier, error) {
	where := in.ownSite()
	names, err := readCatalog(&where)
	if err != nil {
		return nil, err
	}
	if names.locked {
		return nil, fmt.Errorf("data directory %s is %w; stop the broker before you repair it", in.Dir, errInUse)
	}
	return in.check(where, names)
}

// check returns a verifier that has run.
func (in *Inspector) check(where site, names catalog) (*verifier, error) {
	if errors.Is(names.unreadable, meta.ErrNewerFormat) || errors.Is(names.unreadable, fs.ErrPermission) {
		return nil, names.unreadable
	}
	v := in.verifier(where, names)
	if names.unreadable != nil && !where.aside {
		file := in.data().Definitions()
		v.report(file, 0, strings.TrimPrefix(names.unreadable.Error(), "definitions file "+file+": "))
		v.definitionFaults++
	}
	return v, v.run()
}

func (in *Inspector) verifier(where site, names catalog) *verifier {
	running := names.locked && !where.aside
	return &verifier{
		Inspector: in, verdict: verdict{Running: running, Loose: where.loose != nil, Faults: []fault{}},
		view: &view{site: where, names: names, running: running}, bar: in.progress(),
		damagedRecords: map[msgstore.Address][]uint64{}, damagedIndexes: map[string]bool{},
	}
}

// report notes a fault. addr is zero outside the log.
func (v *verifier) report(path string, addr msgstore.Address, reason string, queues ...uint64) {
	v.FaultCount++
	if v.FaultCount > maxFaults {
		return
	}
	f := fault{File: v.relative(path), Reason: reason}
	if addr != 0 {
		f.place = placeOf(addr)
	}
	for _, id := range queues {
		f.Queues = append(f.Queues, v.names.queue(id))
	}
	v.Faults = append(v.Faults, f)
}

// run checks the ledger. It fails only where checking is impossible.
func (v *verifier) run() error {
	defer v.bar.clear()
	dir := v.messages
	if repair.Interrupted(dir, disk.OS) {
		v.report(dir, 0, "a repair was interrupted, and must be run again")
		return nil
	}
	for _, check := range [...]func() error{v.checkFiles, v.checkLedger} {
		if err := check(); errors.Is(err, msgstore.ErrNewerFormat) || errors.Is(err, errMoved) {
			return err
		} else if err != nil {
			v.report(dir, 0, strings.ReplaceAll(err.Error(), "\n", "; "))
		}
	}
	v.OK = v.FaultCount == 0
	return nil
}

// checkFiles checks the checkpoints and the log, and needs no recovery to succeed.
func (v *verifier) checkFiles() error {
	if v.running {
		var err error
		if v.frozen, err = freeze(v.messages); err != nil {
			return err
		}
	}
	w := v.walkLog(v.bar, "checking records")
	w.progress = func(total int64) func(int64) {
		v.Bytes = total
		return v.bar.start("checking records", total)
	}
	w.fault = func(f msgstore.Fault) { v.report(f.Path, f.Addr, f.Reason) }
	w.record = func(path string, record *msgstore.Record) error {
		v.Records++
		if record.Damaged {
			v.reportDamaged(path, record)
		}
		return nil
	}
	return w.run()
}

func (v *verifier) reportDamaged(path string, record *msgstore.Record) {
	var queues []uint64
	for _, ref := range record.AppendRefs(nil) {
		// The references may be damaged too, so only credible ones are named. Zeros
		// read as the definitions' id. The check of the indexes names the true owners.
		id := records.Owner(ref.Owner).Queue()
		if id != definitionsID && v.credible(id) && !slices.Contains(queues, id) {
			queues = append(queues, id)
		}
	}
	reason := "the " + records.Name(record.Kind) + " record fails its checksum"
	if at := record.SharedAt(); at != 0 {
		reason = fmt.Sprintf("the %s record shares the payload at %v, which is wrong or missing", records.Name(record.Kind), at)
	}
	v.report(path, record.Addr, reason, queues...)
	if len(queues) > 0 && len(v.damagedRecords) < maxFaults {
		v.damagedRecords[record.Addr] = queues
	}
}

// credible reports whether an id from a damaged record is likely to be a queue's.
func (v *verifier) credible(id uint64) bool {
	return v.names.Standing != claims.Current || v.names.Fate(id) == claims.Claimed
}

func (p *page) faults(v *verdict) {
	for _, f := range v.Faults {
		where := printable.Unambiguous(f.File)
		if f.place != nil {
			where += fmt.Sprintf(", segment %d, offset %d", f.Segment, f.Offset)
		}
		for _, q := range f.Queues {
			where += ", queue " + q.String()
		}
		p.line("FAULT  %s\n       %s", where, f.Reason)
	}
	if more := v.FaultCount - int64(len(v.Faults)); more > 0 {
		p.line("…and %s more", humanize.Comma(more))
	}
	if v.FaultCount > 0 {
		p.line("")
	}
}

func (p *page) verdict(v *verdict) {
	p.faults(v)
	rows := [][]string{{"records checked", humanize.Comma(v.Records), "in " + size(v.Bytes) + " of files"}}
	if v.Opens {
		rows = append(rows, []string{"index entries checked", humanize.Comma(v.Entries)}, []string{"summaries recounted", humanize.Comma(v.Summaries)})
	}
	if v.Mended > 0 {
		rows = append(rows, []string{"damaged messages mended", humanize.Comma(v.Mended), "with copies from other replicas"})
	}
	p.table("lrl", rows)
	if v.Running && v.Opens && v.Summaries == 0 {
		p.line("\nThe broker moved files meanwhile, so the summaries were not recounted.")
	}
	switch {
	case v.OK:
		p.line("\nNo faults.")
	case !v.Opens && !v.Loose:
		p.line("\nThe store does not open, so its indexes and summaries were not checked.")
	}
}
