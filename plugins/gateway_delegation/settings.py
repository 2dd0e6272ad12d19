"""`[plugins.delegation]`. A tree is a session with its children, and theirs."""

from pydantic import PositiveFloat, PositiveInt

from gateway.api import PluginSettings


class DelegationSettings(PluginSettings):
    max_depth: PositiveInt = 2
    max_children: PositiveInt = 5  #: At work at once, in one tree.
    max_steps: PositiveInt = 500  #: Tool calls in one turn of a child.
    #: These three hold for the children of one tree together, in any 24 hours.
    max_turns: PositiveInt = 100
    max_tokens: PositiveInt = 100_000_000
    max_cost_usd: PositiveFloat = 50
