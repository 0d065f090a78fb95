package queue

import (
	"fmt"
	"slices"
	"testing"
)

func TestAJoinAnswersOnceWithAllRefusalsAndTheFirstError(t *testing.T) {
	var answers []string
	j := NewJoin(2, func(refused []int, err error) { answers = append(answers, fmt.Sprint(refused, err)) })
	j.Finish([]int{1, 4}, nil)
	j.Add()
	j.Finish(nil, ErrUnavailable)
	j.Finish([]int{0, 4}, ErrDeleted)
	if want := []string{fmt.Sprint([]int{0, 1, 4}, ErrUnavailable)}; !slices.Equal(answers, want) {
		t.Errorf("answered %q", answers)
	}
}
