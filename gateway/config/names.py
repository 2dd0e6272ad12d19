"""What an agent, a channel, a machine or a plugin may be called."""

import re

#: Such a name is safe in a path, and as one token of a subject at the broker.
NAME = re.compile(r"[A-Za-z0-9][\w-]{0,47}", re.ASCII)
