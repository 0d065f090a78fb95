package bench

import (
	"cmp"
	"fmt"
)

// isOperations is true for the kinds whose clients do one operation after another.
func (s Scenario) isOperations() bool {
	return s.Kind == rpcKind || s.Kind == declareKind || s.Kind == exclusiveKind
}

// validateOperations refuses a setting that the kind would ignore, unless it has its default.
func (s Scenario) validateOperations() error {
	c := s.Config
	usual := Defaults()
	bodiless := s.Kind != rpcKind
	for _, setting := range []struct {
		name    string
		refused bool
	}{
		{name: "consumers", refused: c.Consumers != usual.Consumers},
		{name: "queues", refused: c.Queues != usual.Queues},
		{name: "fanout", refused: c.Fanout},
		{name: "queue", refused: c.Queue != ""},
		{name: "keep", refused: c.Keep},
		{name: "confirm-window", refused: c.ConfirmWindow != usual.ConfirmWindow},
		{name: "prefetch", refused: c.Prefetch != usual.Prefetch},
		{name: "rate", refused: c.Rate > 0},
		{name: "burst", refused: c.Burst > 1},
		{name: "size", refused: bodiless && c.Size != usual.Size},
		{name: "body", refused: bodiless && c.Body == jsonBody},
		{name: "transient", refused: bodiless && c.Transient},
		{name: "queue-type", refused: s.Kind == exclusiveKind && c.QueueType == quorumQueue},
	} {
		if setting.refused {
			return fmt.Errorf("the kind %s takes no --%s", s.Kind, setting.name)
		}
	}
	switch {
	case c.Driver != libraryDriver:
		return fmt.Errorf("the kind %s needs --driver %s", s.Kind, libraryDriver)
	case c.Producers == 0:
		return fmt.Errorf("the kind %s needs --producers, its clients, to be at least 1", s.Kind)
	case s.Kind == declareKind && c.Messages > maxQueues:
		return fmt.Errorf("the kind declare needs --messages, its queues, to be at most %d", maxQueues)
	}
	return nil
}

func (s Scenario) operationsText() string {
	c := s.Config
	queueType := cmp.Or(c.QueueType, classicQueue)
	operation := map[string]string{
		rpcKind:       fmt.Sprintf("%s request to a %s queue and direct reply", c.messageText(), queueType),
		declareKind:   fmt.Sprintf("declare and bind a %s queue", queueType),
		exclusiveKind: "declare, bind and delete an exclusive queue",
	}[s.Kind]
	text := fmt.Sprintf("operations: %s, clients %d", operation, c.Producers)
	if c.Messages > 0 {
		text += fmt.Sprintf(", %d times", c.Messages)
	}
	return text
}
