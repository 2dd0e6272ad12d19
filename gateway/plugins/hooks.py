"""Calling the hooks in which several plugins have a say.

pluggy validates and orders the implementations, but its own call never awaits: a wrapper would see
coroutines in place of results, and the first async plugin would always win `firstresult`. So
`Hooks._call` walks pluggy's order itself.
"""

import asyncio
import inspect
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, cast

import pluggy

from gateway.contract import hookspecs
from gateway.contract.backend import Launch, LaunchError, Spawn
from gateway.contract.extension import Extension, UserError
from gateway.contract.hookspecs import hookimpl
from gateway.contract.messages import Attachment, Sender
from gateway.contract.views import SessionView
from gateway.plugins.loader import Plugin


@dataclass(frozen=True)
class _Hook:
    name: str
    timeout: float  #: For each implementation.
    first_result: bool = False
    optional: bool = False  #: An implementation that fails is left out, and the call goes on.


_INSTRUCTIONS = _Hook("instructions", 10, optional=True)
_BEFORE_PROMPT = _Hook("before_prompt", 10)
_BEFORE_SPAWN = _Hook("before_spawn", 60)
_TRANSCRIBE = _Hook("transcribe", 300, first_result=True)
_HOOKS = (_INSTRUCTIONS, _BEFORE_PROMPT, _BEFORE_SPAWN, _TRANSCRIBE)


class Hooks:
    """Calls each hook across the enabled plugins, and records which of them fail."""

    def __init__(self) -> None:
        self._manager = _new_manager()
        self._plugins: dict[str, Plugin] = {}  #: By the name under which each is registered.

    def use(self, enabled: Iterable[tuple[Plugin, Extension | None]]) -> None:
        """From now on, call these plugins and their extensions."""
        self._manager, self._plugins = _new_manager(), {}
        # pluggy calls the last to be registered first.
        for plugin, extension in sorted(enabled, key=lambda pair: pair[0].name, reverse=True):
            parts = {"module": plugin.module, "extension": extension and hooks_of(extension)}
            for kind, part in parts.items():
                if part:
                    self._plugins[f"{plugin.name} {kind}"] = plugin
                    self._manager.register(part, f"{plugin.name} {kind}")

    async def instructions(self, agent: str) -> list[str]:
        texts = await self._call(_INSTRUCTIONS, agent=agent)
        return [text for text in texts or () if text]

    async def before_prompt(self, session: SessionView, sender: Sender | None) -> None:
        await self._call(_BEFORE_PROMPT, session=session, sender=sender)

    async def before_spawn(self, session: SessionView, launch: Launch, spawn: Spawn) -> None:
        await self._call(_BEFORE_SPAWN, session=session, launch=launch, spawn=spawn)

    async def transcribe(self, attachment: Attachment, file: Path) -> str | None:
        words: str | None = await self._call(_TRANSCRIBE, attachment=attachment, file=file)
        return words

    async def _call(self, hook: _Hook, **arguments: object) -> Any:
        outermost_first = getattr(self._manager.hook, hook.name).get_hookimpls()[::-1]
        return await self._call_each(hook, outermost_first, arguments)

    async def _call_each(
        self, hook: _Hook, impls: Sequence[pluggy.HookImpl], arguments: Mapping[str, object]
    ) -> Any:
        if impls and (impls[0].wrapper or impls[0].hookwrapper):
            return await self._call_wrapper(hook, impls, arguments)
        results = []
        for impl in impls:
            with self._recording(hook, impl):
                result = _invoke(impl, arguments)
                if inspect.isawaitable(result):
                    async with asyncio.timeout(hook.timeout):
                        result = await result
                if result is not None:
                    results.append(result)
            if results and hook.first_result:
                return results[0]
        return None if hook.first_result else results

    async def _call_wrapper(
        self, hook: _Hook, impls: Sequence[pluggy.HookImpl], arguments: Mapping[str, object]
    ) -> Any:
        impl, inner = impls[0], partial(self._call_each, hook, impls[1:], arguments)
        wrapper = None
        with self._recording(hook, impl, finishes=False):
            if impl.hookwrapper or not inspect.isgeneratorfunction(impl.function):
                raise TypeError(f"a wrapper of {hook.name} is a plain generator, with wrapper=True")
            next(generator := cast(Generator[None, Any, Any], _invoke(impl, arguments)))
            wrapper = generator
        if not wrapper:
            return await inner()
        result, failure = None, None
        try:
            result = await inner()
        except BaseException as error:
            failure = error
        with self._recording(hook, impl, passed_on=failure):
            try:
                wrapper.throw(failure) if failure else wrapper.send(result)
            except StopIteration as returned:
                return returned.value
            raise TypeError(f"a wrapper of {hook.name} yields only once")
        return result

    @contextmanager
    def _recording(
        self,
        hook: _Hook,
        impl: pluggy.HookImpl,
        *,
        finishes: bool = True,
        passed_on: BaseException | None = None,
    ) -> Iterator[None]:
        """Note how an implementation fared. A refusal, or another's error, is not its failure."""
        plugin = self._plugins.get(impl.plugin_name)  # A reload may have removed it meanwhile.
        activity = f"{hook.name} of {impl.plugin_name}"
        try:
            yield
        except Exception as error:
            refusal = not hook.optional and isinstance(error, UserError | LaunchError)
            if plugin and error is not passed_on and not refusal:
                plugin.failed(error, activity)
            if not hook.optional:
                raise
        else:
            if plugin and finishes:
                plugin.succeeded(activity)


def hooks_of(extension: Extension) -> SimpleNamespace:
    """An extension's implementations, in a form that pluggy can register. Raises if it cannot.

    An override of `instructions` or `transcribe` needs no `hookimpl` or argument names.
    """
    found: dict[str, object] = {
        "instructions": hookimpl(lambda agent: extension.instructions(agent)),
        "transcribe": hookimpl(lambda attachment, file: extension.transcribe(attachment, file)),
    }
    manager = _new_manager()
    for hook in _HOOKS:
        if hasattr(extension, hook.name) and manager.parse_hookimpl_opts(extension, hook.name):
            found[hook.name] = getattr(extension, hook.name)
    manager.register(implementations := SimpleNamespace(**found))
    return implementations


def _invoke(impl: pluggy.HookImpl, arguments: Mapping[str, object]) -> object:
    return impl.function(*(arguments[name] for name in impl.argnames))


def _new_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager("gateway")
    manager.add_hookspecs(hookspecs)
    return manager
