"""The `sitecustomize` of a gateway that `benchmarks.trace` starts. It logs a line for each turn.

It knows functions by their names and not by their modules, so that it fits any release. A turn
begins when the channel makes an `Incoming`, and ends with a `SessionChanged` that says idle.
"""

import json
import os
import sys
import threading
from functools import partial
from pathlib import Path


class Turn:
    def __init__(self):
        self.files, self.classes, self.visits = set(), set(), {}
        self.requests, self.replies = [], []

    def summary(self):
        found = {"files": sorted(self.files), "classes": sorted(self.classes)}
        return vars(self) | found | {"visits": list(self.visits.values())}


class Tracer:
    def __init__(self, log):
        self._log, self._turn = log, None
        #: The operation of each request to the host, by its id. A long poll spans turns.
        self._operations = {}

    def __call__(self, frame, event, result):
        module = frame.f_globals.get("__name__", "")
        if not is_ours(module):
            return
        function = frame.f_code.co_qualname
        if event == "return" and function == "read_frame" and hasattr(result, "header"):
            if self._turn:
                self._turn.replies.append(self._operations.get(result.header.get("id"), "unasked"))
        elif event == "call" and frame.f_code.co_filename == "<string>":
            self._made(frame.f_locals)  # `dataclass` wrote this function.
        elif event == "call":
            self._called(frame, module, function)

    def _made(self, arguments):
        kind = type(arguments.get("self")).__name__
        if kind == "Incoming":
            self._turn = self._turn or Turn()
        elif kind == "SessionChanged" and self._turn and arguments["session"].state == "idle":
            turn, self._turn = self._turn, None
            with self._log.open("a") as file:
                file.write(json.dumps(turn.summary()) + "\n")

    def _called(self, frame, module, function):
        turn = self._turn
        if function == "encode" and "op" in (header := frame.f_locals.get("header", ())):
            self._operations[header["id"]] = header["op"]
            if turn:
                turn.requests.append(header["op"])
        if not turn:
            return
        turn.files.add(module)
        owner, dot, _ = function.partition(".")
        if dot and isinstance(frame.f_globals.get(owner), type):
            turn.classes.add(f"{module}.{owner}")
        # A coroutine is "called" again after each await, with the same arguments.
        if function == "Database._run" and frame.f_locals["work"] not in turn.visits:
            turn.visits[frame.f_locals["work"]] = describe_visit(frame.f_back)


def is_ours(module):
    return module.partition(".")[0].partition("_")[0] == "gateway"


def describe_visit(frame):
    """From the frame of `Database.read` or `Database.write`: the query, and who asks for it."""
    query = frame.f_locals[frame.f_code.co_varnames[1]]
    while isinstance(query, partial):
        query = query.func
    name = getattr(query, "__qualname__", type(query).__name__).replace(".<locals>", "")
    if name.islower() and "." not in name:
        name = f"{query.__module__.rpartition('.')[2]}.{name}"
    caller = frame.f_back
    by = f", for {caller.f_code.co_qualname}" if is_ours(caller.f_globals["__name__"]) else ""
    return f"{frame.f_code.co_name:6}{name}{by.replace('.<locals>', '')}"


if sys.orig_argv[-2:] == ["gateway", "run"]:  # The host and the agents inherit PYTHONPATH.
    tracer = Tracer(Path(os.environ["TRACE_FILE"]))
    threading.setprofile(tracer)
    sys.setprofile(tracer)
