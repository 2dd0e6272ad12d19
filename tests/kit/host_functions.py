"""What `test_run_function.py` has a host call."""

import os
import signal


def describe(variable, *values):
    return {"pid": os.getpid(), "variable": os.environ[variable], "values": values}


def fail():
    raise ValueError("the reason")


def hang():
    signal.pause()


def too_much():
    return "x" * 2**21
