"""The rules that "Always allow" has saved, kept in memory so that no step waits for them."""

from functools import partial

from gateway.contract.agent_events import LastingRule
from gateway.store import rules
from gateway.store.database import Connection, Database
from gateway.store.rules import SavedRule


class RuleBook:
    """`machine.saved_rules` says when these apply."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._keys: dict[tuple[str, str], frozenset[str]] = {}

    async def load(self) -> None:
        self._keys = await self._db.read(rules.keys)

    def keys(self, agent: str, project: str) -> frozenset[str]:
        return self._keys.get((agent, project), frozenset())

    async def of(self, agent: str, project: str) -> list[SavedRule]:
        return await self._db.read(rules.of, agent, project)

    async def every(self) -> list[SavedRule]:
        return await self._db.read(rules.every)

    def add(self, db: Connection, agent: str, project: str, rule: LastingRule, by: str) -> None:
        """Part of the transaction of the step that answers the request."""
        rules.add(db, agent, project, rule, by)
        self._follow(db)

    async def remove(self, rule_id: int) -> SavedRule | None:
        def remove(db: Connection) -> SavedRule | None:
            removed = rules.remove(db, rule_id)
            self._follow(db)
            return removed

        return await self._db.write(remove)

    def _follow(self, db: Connection) -> None:
        """Have the memory agree with this transaction, once it is committed."""
        db.after_commit.append(partial(setattr, self, "_keys", rules.keys(db)))
