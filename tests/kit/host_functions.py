"""What `test_run_function.py` has a host call."""

import os
import signal
import threading


def describe(variable, *values):
    return {"pid": os.getpid(), "variable": os.environ[variable], "values": values}


def fail():
    raise ValueError("the reason")


def leave_thread():
    threading.Thread(target=hang).start()
    return "left"


def hang():
    signal.pause()


def too_much():
    return "x" * 2**21
