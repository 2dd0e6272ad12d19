"""A session's rules: plain data in, effects out, with the clock passed in and no I/O.

Every input is a function whose first argument is a `Step`. `transition` ties them to a codec.
"""
