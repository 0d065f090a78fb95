package msgline

// This file is what the HTTP API and ctl say to each other about lines.

// An export with marks has one after each page, since a filter may select
// nothing for long. The last proves the export whole, even through a proxy.
const (
	PageMark = `{"mark":"page"}` + "\n"
	EndMark  = `{"mark":"end"}` + "\n"
)

// CutOff begins the cause in the last line of an export that has failed.
const CutOff = "the export was cut off: "

// A batch of an import ends with the line that reaches either of these.
const (
	BatchLines = 1000
	BatchBytes = 1 << 20
)

// Counts says what has become of some lines. Blank and bad ones are only in Lines.
type Counts struct {
	// Lines are done with, from the first on.
	Lines int `json:"lines"`
	// Imported are the messages that are safe, or would be after a dry run. Guessed counts those of them that had a header with no type.
	Imported int `json:"imported"`
	Guessed  int `json:"guessed"`
	// A dump of the log has Records that are not messages, and messages that had Left all their queues.
	Records int `json:"records"`
	Left    int `json:"left"`
}

// Add adds the counts of the lines that follow.
func (c *Counts) Add(more Counts) {
	c.Lines += more.Lines
	c.Imported += more.Imported
	c.Guessed += more.Guessed
	c.Records += more.Records
	c.Left += more.Left
}

// Receipt answers a request to import lines.
type Receipt struct {
	Counts
	// Error and Reason say why the request stopped after Lines, as in the API's other errors.
	Error  string `json:"error,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Doubtful counts the lines after those whose messages may be in their queues all the same.
	Doubtful int       `json:"doubtful"`
	Bad      []BadLine `json:"bad,omitempty"`
	// MaxLineBytes is the longest line that the node takes.
	MaxLineBytes int `json:"max_line_bytes"`
}

// BadLine is one that cannot be imported.
type BadLine struct {
	// Line counts from 1, within the request.
	Line   int    `json:"line"`
	Reason string `json:"reason"`
}
