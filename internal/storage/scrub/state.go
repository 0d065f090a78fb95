package scrub

import (
	"encoding/json"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/siltmq/siltmq/internal/base/disk"
	"github.com/siltmq/siltmq/msgstore"
)

// saveEvery is how much of a pass a crash can cost. A shorter pass is not worth a write.
const saveEvery = time.Minute

// state is what a restart keeps. It is only a hint: at worst, some reading is repeated or put off.
type state struct {
	Passes  int64 `json:"passes"`
	Current *Pass `json:"current,omitempty"`
	Last    *Pass `json:"last,omitempty"`
	// Next and Through are the segments that the current pass has yet to read. Zero stands for the checkpoint.
	Next    uint64 `json:"next_segment"`
	Through uint64 `json:"through_segment"`
	// Suspects are the files whose messages have yet to be read.
	Suspects []suspect `json:"suspects,omitempty"`
	Findings []Finding `json:"findings,omitempty"`

	// checkedAt is when the findings were last looked at.
	checkedAt time.Time
}

// suspect is the segments of a file with a fault.
type suspect struct {
	First uint64 `json:"first"`
	Last  uint64 `json:"last"`
	// Unreadable files have a bad sector.
	Unreadable bool `json:"unreadable,omitempty"`
}

func suspectAt(suspects []suspect, segment uint64) (suspect, bool) {
	i := slices.IndexFunc(suspects, func(s suspect) bool { return s.First <= segment && segment <= s.Last })
	if i < 0 {
		return suspect{}, false
	}
	return suspects[i], true
}

func (st *state) begin() {
	st.Passes++
	st.Current = &Pass{Number: st.Passes, Started: time.Now()}
	st.Next = 0
	st.Through = 0
}

// advance steps over a file that has been read.
func (st *state) advance(found msgstore.Scrubbed) {
	st.Next = found.Last + 1
	st.Current.Rewritten += int64(found.Rewritten)
	if found.Last > 0 {
		st.Current.Files++
	}
	if found.Suspect {
		st.Suspects = append(st.Suspects, suspect{First: found.First, Last: found.Last, Unreadable: found.Unreadable})
	}
}

func (s *Scrubber) load() {
	text, err := disk.ReadFile(s.options.FS, s.options.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return
	}
	s.hasFile = true
	if err == nil {
		err = json.Unmarshal(text, &s.state)
	}
	if err != nil {
		s.options.Logger.Warn("the scrub's progress cannot be read, so it starts again", "file", s.options.Path, "error", err)
		s.state = state{}
	}
	if s.options.Interval == 0 { // nothing would carry it on
		s.state.Current = nil
	}
}

// saveIfWorthIt follows a pass that has ended or was stopped.
func (s *Scrubber) saveIfWorthIt() {
	if s.hasFile || len(s.state.Findings) > 0 || time.Since(s.savedAt) >= saveEvery {
		s.save()
	}
}

func (s *Scrubber) save() {
	s.savedAt = time.Now()
	text, _ := json.Marshal(&s.state) // it always encodes
	err := disk.WriteFile(s.options.FS, s.options.Path, text)
	if err != nil && !s.saveFailed {
		s.options.Logger.Warn("could not save the scrub's progress", "error", err)
	}
	s.saveFailed = err != nil
	s.hasFile = true
}
