"""A session's rules: plain data in, effects out, with the clock passed in and no I/O.

Only `Session` and its parts use this package: `.importlinter` lists them. Each input is a
function that takes a `Step`, changes its state, and appends effects (for the store) and requests
(for the agent). `transition.advance` then does whatever has become due, such as releasing a held
message to the agent. The state and the effects are stored in one transaction.

The session
-----------
Its phase is not stored: `state.phase` derives it. The first row that holds wins.

    unreachable  the agent's machine is out of reach: see `outage`
    asking       an ask is open
    working      there is a turn, or a message that is not settled
    waiting      a background task or a child is inside its grace
    stopped      there is no process
    idle         nothing has been outstanding for `timers.IDLE_DELAY`; until then, working

    from               input                                     to         in
    -----------------  ----------------------------------------  ---------  ------------------
    any but asking     a message is submitted                    working    prompts.submit
    idle, waiting      TurnStarted, with no prompt               working    turns.started
    any with process   Asked                                     asking     asks.opened
    asking             the last ask is answered or withdrawn     as before  asks
    working            TurnEnded, and a task is in its grace     waiting    turns.ended
    working, waiting   nothing is outstanding, for IDLE_DELAY    idle       timers.tick
    any with process   the process exits, and no message waits   stopped    lifecycle.exited
    working            the agent cannot start                    stopped    lifecycle.not_started

A message
---------
    from           input                                            to
    -------------  -----------------------------------------------  ------------------------------
    the inbox      prompts.submit                                   held
    held           prompts.release, once the agent may have it      sent
    sent           TurnStarted                                      started
    started        TurnEnded                                        settled
    held           /stop, a withdrawal, or a start that fails       settled
    held           a start that fails, if it is deferrable          deferred, until the next submit
    any            its machine has been out of reach for too long   settled
    held           it has grown stale                               parked
    parked         access.decide_parked                             held, or settled
    not yet sent   access.enforce refuses it                        settled
    any            recall.recall, before the agent has acted        the inbox
    sent           PromptsDropped                                   settled
    sent           the process crashes or is replaced               held
    started        the process crashes, and can be resumed          held, as part of a resume note
    sent, started  any other end of the process, or of the host     settled

The process
-----------
    none -- started --> starting -- Ready --> ready -- end(reason) --> stopping -- exited --> none

`exited` can also come from starting or ready: that is a crash, or the loss of the host.
A process that was started ahead of a message counts as idle, and gets no request and has no effect
until a message takes it up: see `early_start`.

Invariants, after every step
----------------------------
1. A message leaves the state only by `Settled` or `Recalled`, or by handing its key to another.
2. An agent gets no prompt before `Ready`, while it is stopping, while an interruption is
   pending, or while it has looser permissions, or more grants, than the session now wants.
3. With no process there is no turn, ask, task or tool request, and every message is held. Children
   need no process: see `children`, and `reports` for their side.
4. An ask is closed exactly once, and no card ever gains one: see `cards`.
5. While a process is starting or ready, every wait has a deadline in `timers.next_deadline`,
   except a call to a tool of the gateway, which has its own. A grace that runs out stops nothing.
   Sleep and waiting for a person count towards no grace and no silence: see `clocks`.
6. `advance` is idempotent, and the same output read again from the stored offset gives the same
   effects. So output need not be stored until it leads to an effect, a line for the agent, a
   change of the record, or one of the events in `transition._NOT_REPLAYABLE`.
"""
