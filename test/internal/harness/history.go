package harness

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
)

// Details is what the API has beside a figure, under its name with _details.
type Details struct {
	// Samples has the newest first.
	Samples []struct{ Sample, Timestamp int64 }
	Avg     *float64
	AvgRate *float64 `json:"avg_rate"`
}

// History reads the details of a field, such as "message_stats.publish", every 5 s
// for two minutes. The path comes after /api/, escaped. Of a list it reads the first item.
func (a *Admin) History(path, field string) (details Details) {
	a.t.Helper()
	target := a.base.String() + "/api/" + path + "?"
	for _, kind := range []string{"lengths", "msg_rates", "data_rates", "node_stats"} {
		target += fmt.Sprintf("%s_age=120&%[1]s_incr=5&", kind)
	}
	client := &http.Client{Timeout: Patience}
	defer client.CloseIdleConnections()
	response, err := client.Get(target)
	Check(a.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	Check(a.t, err)
	var value any
	Check(a.t, json.Unmarshal(body, &value))
	if list, _ := value.([]any); len(list) > 0 {
		value = list[0]
	}
	for name := range strings.SplitSeq(field+"_details", ".") {
		parent, _ := value.(Object)
		value = parent[name]
	}
	found, err := json.Marshal(value)
	Check(a.t, err)
	Check(a.t, json.Unmarshal(found, &details))
	return details
}

// AwaitSample waits until a sample with the value has been recorded. The newest
// of a depth does not count, since it is the present.
func (a *Admin) AwaitSample(path, field string, value int64) {
	a.t.Helper()
	Eventually(a.t, func() error {
		samples := a.History(path, field).Samples
		for i, s := range samples {
			if s.Sample == value && (i > 0 || strings.HasPrefix(field, "message_stats.")) {
				return nil
			}
		}
		return fmt.Errorf("%s of %s has no sample of %d: %v", field, path, value, samples)
	})
}
