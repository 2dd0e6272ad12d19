"""How much of a budget is used, and the words for that."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gateway.api import Spending
from gateway_budgets.settings import Budget


@dataclass(frozen=True)
class Standing:
    holder: str  #: "agent:NAME" or "person:CHANNEL:ID".
    name: str  #: The holder, as people read it.
    budget: Budget
    today: Sequence[Spending]

    @property
    def share(self) -> float:
        """Of the limit that is nearest. From 1 on, the budget is spent."""
        return max((share for share, _ in self._limits()), default=0)

    def __str__(self) -> str:
        used = " and ".join(words for _, words in self._limits())
        state = "spent" if self.share >= 1 else f"{int(self.share * 100)}% used"
        return f"The daily budget of {self.name} is {state}: {used}."

    def _limits(self) -> Iterator[tuple[float, str]]:
        if limit := self.budget.usd:
            usd = sum(each.cost_usd for each in self.today)
            yield usd / limit, f"${usd:,.2f} of ${limit:,.2f}"
        if limit := self.budget.tokens:
            tokens = sum(each.tokens for each in self.today)
            yield tokens / limit, f"{tokens:,} of {limit:,} tokens"
