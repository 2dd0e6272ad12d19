"""Figures for Prometheus: events are counted as they happen, and the rest is read at a scrape."""

import collections
from collections.abc import Callable, Iterator, Mapping
from sqlite3 import Connection
from typing import get_args

from aiohttp import web
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from gateway.base.events import EventBus
from gateway.base.redaction import Redactor
from gateway.channels.channels import Channels
from gateway.contract.agent_events import Outcome, TaskKind
from gateway.contract.extension import NoParams
from gateway.contract.views import State
from gateway.machines.listing import MachineJson
from gateway.outbox.failures import DeliveryFailed
from gateway.sessions.events import TurnFinished
from gateway.sessions.manager import SessionManager
from gateway.store import history, inbox, outbox
from gateway.store.database import Database
from gateway.web.processes import Process, Processes
from gateway.web.routes import Call, Route

_CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_TURN_SECONDS = (0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)


class Metrics:
    def __init__(
        self,
        db: Database,
        channels: Channels,
        sessions: SessionManager,
        machines: Callable[[], list[MachineJson]],
        processes: Processes,
        bus: EventBus,
        redact: Redactor,
        started_at: float,
    ) -> None:
        self._db, self._channels, self._sessions = db, channels, sessions
        self._processes, self._redact, self._started_at = processes, redact, started_at
        self._machines = machines
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._turns = Counter("gateway_turns", "Turns that have ended.", ["outcome"], registry=None)
        self._latency = Histogram(
            "gateway_turn_seconds",
            "From a session taking a message to the end of its turn.",
            buckets=_TURN_SECONDS,
            registry=None,
        )
        self._failures = Counter(
            "gateway_delivery_failures", "Failed attempts to deliver.", ["channel"], registry=None
        )
        self._read: list[Metric] = []
        self._registry = CollectorRegistry()
        for collector in (self._turns, self._latency, self._failures, self):
            self._registry.register(collector)
        for outcome in get_args(Outcome):
            self._turns.labels(outcome)
        bus.listen(TurnFinished, self._turn_finished)
        bus.listen(DeliveryFailed, lambda e: self._failures.labels(e.channel).inc())
        content = {"text/plain": {"schema": {"type": "string"}}}
        self.route = Route(
            name="metrics",
            description="Figures for Prometheus",
            method="GET",
            path="/metrics",
            params=NoParams,
            handle=self._scrape,
            responses={"200": {"description": "Prometheus's text format.", "content": content}},
        )

    def collect(self) -> list[Metric]:
        return self._read

    def _turn_finished(self, event: TurnFinished) -> None:
        self._turns.labels(event.outcome).inc()
        self._latency.observe(event.seconds)

    async def _scrape(self, _: Call, __: NoParams) -> web.Response:
        for channel in (*(c.name for c in self._channels.configured()), *self._channels.broken):
            self._failures.labels(channel)  # A series that begins at zero shows its first failure.
        stored, processes = await self._db.read(_stored), await self._processes.tree()
        self._read = [*stored, *self._live(), *self._of_machines(), *self._memory(processes)]
        text = self._redact(generate_latest(self._registry).decode())
        return web.Response(body=text.encode(), headers={"Content-Type": _CONTENT_TYPE})

    def _live(self) -> Iterator[Metric]:
        active = self._sessions.active()
        views = [session.view for session in active]
        states = collections.Counter(view.state for view in views)
        tasks = collections.Counter(task.kind for view in views for task in view.background)
        healthy = dict.fromkeys(self._channels.broken, False)
        healthy |= {running.name: running.healthy for running in self._channels.configured()}
        yield _gauge(
            "channel_healthy", "1 if it is in touch with its platform.", "channel", healthy
        )
        live = {state: states[state] for state in get_args(State) if state != "stopped"}
        yield _gauge("sessions", "Sessions that are not stopped.", "state", live)
        kinds = {kind: tasks[kind] for kind in get_args(TaskKind)}
        yield _gauge("background_tasks", "Agents' background tasks.", "kind", kinds)
        for name, meaning, value in (
            ("queued_messages", "Waiting for a turn.", sum(len(s.details.held) for s in active)),
            ("open_approvals", "Waiting for a person.", sum(len(s.open_asks) for s in active)),
            ("pending_restarts", "Agents on old settings.", sum(v.restart_pending for v in views)),
            ("start_time_seconds", "When this gateway started.", self._started_at),
        ):
            yield GaugeMetricFamily(f"gateway_{name}", meaning, value)

    def _of_machines(self) -> Iterator[Metric]:
        machines = self._machines()
        connected = {m["name"]: m["status"] == "connected" for m in machines}
        yield _gauge("machine_connected", "1 if its link is up.", "machine", connected)
        live = {m["name"]: m["live"] or 0 for m in machines}
        yield _gauge("machine_live_agents", "Agents that run there.", "machine", live)
        limits = {m["name"]: m["max_live"] for m in machines}
        yield _gauge("machine_max_live_agents", "How many may.", "machine", limits)

    def _memory(self, processes: list[Process]) -> Iterator[Metric]:
        own = {p.role: p.memory for p in processes if p.role and not (p.parent or p.machine)}
        yield _gauge("memory_bytes", "The gateway's and the host's own memory.", "process", own)
        totals = collections.Counter[str | None]()
        for process in processes:
            totals[process.session] += process.memory
        family = GaugeMetricFamily(
            "gateway_session_memory_bytes",
            "The memory of a session's agent and its descendants.",
            labels=["session", "agent"],
        )
        for session in self._sessions.active():
            if session.id in totals:
                family.add_metric([session.id, session.record.agent], totals[session.id])
        yield family


def _stored(db: Connection) -> list[Metric]:
    tokens = CounterMetricFamily("gateway_tokens", "Tokens used.", labels=["agent", "direction"])
    cost = CounterMetricFamily("gateway_cost_usd", "Cost, as agents report it.", labels=["agent"])
    for agent, used in history.usage_by_agent(db).items():
        tokens.add_metric([agent, "input"], used.input_tokens)
        tokens.add_metric([agent, "output"], used.output_tokens)
        cost.add_metric([agent], used.cost_usd)
    unread = GaugeMetricFamily("gateway_inbox_messages", "Not yet with a session.", inbox.depth(db))
    unsent = _gauge("outbox_letters", "Not yet delivered.", "state", outbox.counts(db))
    return [tokens, cost, unread, unsent]


def _gauge(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"gateway_{name}", meaning, labels=[label])
    for labelled, value in values.items():
        family.add_metric([labelled], value)
    return family
