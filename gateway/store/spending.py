"""What each turn used, and for whom."""

from sqlite3 import Connection

from gateway.contract.views import Spending


def add(db: Connection, turn: Spending, at: float) -> None:
    db.execute(
        "INSERT INTO spending VALUES (?, ?, ?, ?, ?, ?, ?)",
        (turn.session, turn.agent, turn.channel, turn.person, turn.tokens, turn.cost_usd, at),
    )


def since(db: Connection, moment: float) -> list[Spending]:
    rows = db.execute(
        "SELECT session, agent, channel, person, count(*) AS turns, sum(tokens) AS tokens,"
        " total(cost_usd) AS cost_usd FROM spending WHERE created_at >= ?"
        " GROUP BY session, channel, person",
        (moment,),
    )
    return [Spending(**row) for row in rows]
