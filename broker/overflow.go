package broker

import "github.com/siltmq/siltmq/internal/core/queue"

// What becomes of a letter whose target is full depends on the kind of letter, and
// on what the target does when it is full. A target with no limit, or with drop-head,
// takes every letter. For the others:
//
//	                                       the target refuses, and then
//	the letter                       forgets it   dead-letters it   dead-letters it later
//	a nacked publish                 offered      offered           offered
//	a dead letter                    offered      offered           must fit
//	  with no ID, in a fanout        offered      must fit          must fit
//	a due message                    waits        must fit          must fit
//	an at-least-once letter          waits        must fit          must fit
//	  with several targets           must fit     must fit          must fit
//
//   - Offered: it is sent and leaves its queue, and the target does as it sees fit.
//   - Waits: it is sent, and if it is refused it stays until the target has room.
//   - Must fit: it waits too, but is not sent just to see whether there is room. Each
//     try in vain would leave a copy, in another target or among this one's dead letters.
//
// A nacked publish has nowhere to wait. A target that dead-letters later has only a copy
// in memory when it answers, so a crash would lose a letter that left on that answer.
// A letter with no ID cannot be remembered as having reached some of its targets
// (forwardretry.go). If A took it and B refused, each retry for B would give A another
// copy. So such a letter is sent only once it fits every target that could hold it up.

// letterKind is a row of the table.
type letterKind struct {
	// nacked letters are publishes that their queue refused.
	nacked bool
	// due letters come from a delay queue.
	due bool
	// atLeastOnce is the dead-letter strategy of their queue.
	atLeastOnce bool
	// noID letters are not stored in their queue, which refused them.
	noID bool
	// inFanout says that this letter, or another of its write, has several targets.
	inFanout bool
}

// overflowKind is a column of the table.
type overflowKind struct {
	// refuses says that the target has a limit, and refuses what is past it.
	refuses bool
	// deadLetters says that it dead-letters what it refuses, and later that it answers first.
	deadLetters, later bool
}

// overflowRule is a cell of the table, and what follows from it.
type overflowRule struct {
	// waits says that the letter stays for as long as the target has no room.
	waits bool
	// mustFit says that it is sent only if the target's counts show room for it, and
	// mustFitIfSeveral says so of a letter that has other targets too.
	mustFit, mustFitIfSeveral bool
	// countsDepth says that the room it takes is noted, since a later letter of the
	// write may be one that must fit.
	countsDepth bool
	// asksFirst says that a target on another node is asked for its counts before
	// another try, since one in vain may repeat the letter.
	asksFirst bool
}

// overflowRuleFor is the table.
func overflowRuleFor(letter letterKind, target overflowKind) (rule overflowRule) {
	canWait := target.refuses && !letter.nacked
	mustArrive := letter.atLeastOnce || letter.due
	wouldRepeat := letter.noID && letter.inFanout
	unsafeToPassOn := target.deadLetters && (target.later || wouldRepeat)
	rule.waits = canWait && (mustArrive || unsafeToPassOn)

	copyToDeadLetters := rule.waits && target.deadLetters
	copyToOtherTargets := rule.waits && letter.atLeastOnce
	rule.mustFit = copyToDeadLetters
	rule.mustFitIfSeveral = copyToDeadLetters || copyToOtherTargets
	rule.asksFirst = copyToDeadLetters || letter.atLeastOnce

	mayJoinFanout := letter.noID && !letter.nacked && target.deadLetters
	rule.countsDepth = rule.mustFitIfSeveral || mayJoinFanout
	return rule
}

// ruleFor looks up a letter of this write at one target.
func (f *forwarding) ruleFor(to *Queue) overflowRule {
	settings := &to.settings.Load().Settings
	target := overflowKind{refuses: queue.RefusesWhenFull(settings), deadLetters: queue.DeadLettersRefused(settings)}
	// A replicated queue dead-letters in the background, and so may any queue in a cluster.
	target.later = target.deadLetters && (to.Remote() != nil || to.broker.config.Cluster != nil)
	letter := letterKind{
		nacked:      f.round.Nacked,
		due:         f.source.delaysFor != nil,
		atLeastOnce: f.settings.AtLeastOnce,
		noID:        len(f.round.IDs) == 0,
		inFanout:    f.fansOut,
	}
	return overflowRuleFor(letter, target)
}
