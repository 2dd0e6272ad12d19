"""/schedule."""

import re

from gateway.api import Button, CommandCall, Reply, UserError
from gateway_schedules import wording
from gateway_schedules.scheduler import MAX_PROMPT_LENGTH, Request, Scheduler
from gateway_schedules.timing import DELAY

_USAGE = """\
`/schedule in 20m PROMPT`
`/schedule at 18:30 PROMPT`, or `at 2031-05-04 09:00`
`/schedule cron 0 9 * * 1-5 PROMPT`
`/schedule heartbeat */30 * * * * PROMPT`, silent if all is well
`/schedule delete ID`
A time zone such as `Europe/Berlin` may follow the time."""

_TIME = rf"(?i:{DELAY}(?!\S)|(?:\d{{4}}-\d\d-\d\d )?\S{{1,60}}(?: [ap]m(?!\S))?)"
_CRON = r"\S{1,39}(?:\s\S{1,39}){4}"
# Only what looks like the name of a zone, so that a prompt can begin with a path.
_AREAS = "Africa|America|Antarctica|Arctic|Asia|Atlantic|Australia|Europe|Indian|Pacific|Etc|US"
_REQUEST = re.compile(
    rf"(?:(?i:in|at)\s+(?P<at>(?>{_TIME}))"
    rf"|(?P<kind>(?i:cron|heartbeat))\s+(?P<quote>[\"`]?)(?P<cron>{_CRON})(?P=quote))"
    # An atomic group, since Python 3.11.2 gets the shorter `?+` wrong.
    rf"(?>(?:\s+(?P<timezone>UTC|(?i:{_AREAS})/[\w/+-]{{1,60}}))?)\s+(?P<prompt>.+)",
    re.DOTALL,
)
# Words of time that `_REQUEST` takes for the start of the prompt, which would give the wrong time.
_MORE_TIME = re.compile(
    r"(?i:tomorrow|tonight|(?:on |next )?(?:mon|tues|wednes|thurs|fri|satur|sun)day|and \d+)\b"
    r"|(?:GMT|BST|IST|JST|[CEW]ES?T|[CEMP][DS]?T)\b|(?:\*|\d+[-,]\d)[\d*/,-]*\s"
)


async def run(scheduler: Scheduler, call: CommandCall) -> Reply | str:
    chat = call.session.address
    match call.text.split(maxsplit=2):
        case [] | ["list" | "help"]:
            lines = "\n".join(f"- {wording.line(s)}" for s in await scheduler.listing(chat))
            return Reply(f"{lines or 'This chat has no schedules.'}\n\n{_USAGE}")
        case ["delete", id]:
            await scheduler.delete(id, chat)
            return f"Deleted schedule {id}."
    if not (request := parse(call.text)):
        return Reply(f"⚠️ That is not a schedule. Use one of these:\n{_USAGE}")
    schedule = await scheduler.create(request, chat, call.sender, call.id, made_in=call.session)
    undo = Button("Delete", f"/schedule delete {schedule.id}")
    return Reply(f"⏰ Scheduled {wording.line(schedule)}", ((undo,),))


def parse(text: str) -> Request | None:
    if not (found := _REQUEST.fullmatch(text)):
        return None
    if more := _MORE_TIME.match(found["prompt"]):
        raise UserError(
            f"“{more[0].strip()}” is not understood as part of the time. /schedule shows the forms."
        )
    if len(found["prompt"]) > MAX_PROMPT_LENGTH:
        raise UserError(f"A schedule's prompt has at most {MAX_PROMPT_LENGTH:,} characters.")
    return Request(
        prompt=found["prompt"],
        at=found["at"],
        cron=found["cron"],
        timezone=found["timezone"],
        heartbeat=(found["kind"] or "").lower() == "heartbeat",
    )
