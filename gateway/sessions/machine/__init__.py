"""A session's rules: plain data in, effects out, with the clock passed in and no I/O.

Only `Session` uses this package. Each input is a function that takes a `Step`, changes its state,
and appends effects (for the store) and requests (for the agent). `transition.advance` then does
whatever has become due. The state and the effects are stored in one transaction.

The session
-----------
Its state is never stored: `transition.phase` derives it. The first row that holds wins.

    asking    an ask is open
    working   there is a turn, or a message that is not settled
    stopped   there is no process
    waiting   a background task is inside its grace
    idle      nothing has been outstanding for `timers.IDLE_DELAY`; until then, working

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
    submit -> held -- release --> sent -- TurnStarted --> started -- TurnEnded --> settled
               ^ |                 |                         |
               | |                 | the process exits       | the process crashes: a resume note
               | |                 v                         v takes the message's place
               +-|-----------------+-------------------------+
                 +--> settled, by /stop, a withdrawal or a failed start
                 +--> deferred, by a failed start if it is deferrable; held again by `submit`

The process
-----------
    none -- started --> starting -- Ready --> ready -- end(reason) --> stopping -- exited --> none

`exited` can also come from starting or ready: that is a crash, or the loss of the host.

Invariants, after every step
----------------------------
1. A message leaves the state only with a `Settled` effect, or by handing its key to another.
2. An agent gets no request before `Ready`, and no prompt while it is stopping, while an
   interruption is pending, or while it has looser permissions than the session now wants.
3. With no process there is no turn, ask, task or tool request, and every message is held.
4. An ask is closed exactly once.
5. Every wait has a deadline in `timers.next_deadline`, except an agent's wait for a tool of the
   gateway, which has the tool's own. A grace that runs out stops nothing.
6. `advance` is idempotent, and the same output read again from the stored offset gives the same
   effects. So a step with no effects need not be stored.
"""
