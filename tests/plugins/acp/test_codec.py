"""Agents of every ability, played line by line. Both sides' lines are held to the schema."""

import json

import pytest

from gateway.api import (
    Answer,
    Asked,
    AskWithdrawn,
    Bound,
    ContextLost,
    Image,
    Interrupt,
    Launch,
    ModeChanged,
    Notice,
    Prompt,
    Ready,
    Said,
    SetModel,
    SetPermissions,
    SignedOut,
    Thinking,
    ToolStarted,
    TurnEnded,
    Usage,
)
from gateway_acp.backend import AcpBackend
from gateway_acp.settings import AcpSettings
from tests.agents.driver import Conversation
from tests.agents.extras import FORM
from tests.plugins.acp import schema

OPTIONS = [
    {"optionId": "always", "name": "Always", "kind": "allow_always"},
    {"optionId": "yes", "name": "Yes", "kind": "allow_once"},
    {"optionId": "no", "name": "No", "kind": "reject_once"},
]
TOOLS = {"tools_url": "http://127.0.0.1:1/mcp/x", "tools_token": "the-token"}


def modes(current):
    offered = [{"id": mode, "name": mode} for mode in ("default", "yolo", "plan")]
    return {"modes": {"currentModeId": current, "availableModes": offered}}


class Agent(Conversation):
    def __init__(self, abilities=None, *, agent=None, logins=(), **launch):
        table = {"backend": "acp", "workspace": "/work", "command": ["agent"]} | (agent or {})
        super().__init__(AcpBackend(), Launch(agent=AcpSettings(**table), env={}, **launch))
        self.start()
        self.reply(protocolVersion=1, agentCapabilities=abilities or {}, authMethods=logins)

    def write(self, line):
        super().write(line)
        if self.last.get("method") != "session/set_model":  # Gemini CLI's; the schema has lost it.
            schema.check(self.last)

    @property
    def last(self):
        return self.written[-1]

    @property
    def notices(self):
        return " ".join(notice.text for notice in self.all(Notice))

    def say(self, **message):
        return self.hear(json.dumps({"jsonrpc": "2.0", **message}).encode())

    def reply(self, **result):
        """Answer the latest request."""
        return self.say(
            id=[m for m in self.written if "params" in m and "id" in m][-1]["id"], result=result
        )

    def fail(self, code, message):
        return self.say(id=self.last["id"], error={"code": code, "message": message})

    def in_turn(self, text="Hello", **opened):
        self.reply(sessionId="s", **opened)
        self.send(Prompt("p", text))
        return self

    def update(self, what, **fields):
        params = {"sessionId": "s", "update": {"sessionUpdate": what, **fields}}
        schema.check({"jsonrpc": "2.0", "method": "session/update", "params": params})
        return self.say(method="session/update", params=params)

    def chunk(self, text, **fields):
        return self.update("agent_message_chunk", content={"type": "text", "text": text}, **fields)

    def ask(self, options=OPTIONS, **call):
        """The request as the chat gets it, or else the option that the codec chose by itself."""
        params = {"sessionId": "s", "toolCall": {"toolCallId": "c", **call}, "options": options}
        message = {"id": 5, "method": "session/request_permission", "params": params}
        schema.check({"jsonrpc": "2.0", **message})
        return next((e for e in self.say(**message) if isinstance(e, Asked)), None) or self.chosen

    @property
    def chosen(self):
        outcome = self.last["result"]["outcome"]
        return outcome.get("optionId", outcome["outcome"])


def touching(kind, path):
    return {"kind": kind, "locations": [{"path": path}]}


def running(command):
    return {"kind": "execute", "rawInput": {"command": command}}


def test_only_the_turns_own_updates_are_its_signs_of_life():
    agent = Agent().in_turn()
    thought = {"content": {"type": "text", "text": "Hmm."}}
    assert agent.update("agent_thought_chunk", **thought) == [Thinking()]
    assert agent.update("usage_update", used=1, size=2) == []
    assert agent.update("session_info_update") == []
    update = {"sessionUpdate": "agent_thought_chunk", **thought}
    assert agent.say(method="session/update", params={"sessionId": "sub", "update": update}) == []


@pytest.mark.parametrize(
    ("name", "given", "metadata", "dispatches"),
    [
        (None, {"subagent_type": "general"}, {}, None),
        (None, {"subagent_type": "general", "background": True}, {}, "agent"),
        (None, {"subagent_type": "general"}, {"sessionId": "sub", "background": True}, "agent"),
        (None, {"command": "serve", "background": True}, {"background": True}, None),
        ("Agent", {}, {}, "agent"),
        ("Agent", {"run_in_background": False}, {}, None),
        ("Workflow", {}, {}, "workflow"),
    ],
)
def test_only_a_call_that_leaves_work_running_dispatches(name, given, metadata, dispatches):
    agent = Agent().in_turn()
    agent.update("tool_call", toolCallId="c", title="task", name=name, rawInput={})
    agent.update("tool_call_update", toolCallId="c", rawInput=given)
    result = {"status": "completed", "rawOutput": {"metadata": metadata}}
    agent.update("tool_call_update", toolCallId="c", **result)
    latest = agent.all(ToolStarted)[-1]
    assert (latest.name, latest.dispatches) == (name or "Tool", dispatches)


def test_what_an_agent_cannot_do_is_said():
    settings = {"model": "big", "permissions": "plan", "allowed_tools": ["Read(src/**)"]}
    agent = Agent(agent=settings, **TOOLS)
    assert agent.last["params"]["mcpServers"] == []
    agent.reply(sessionId="s")
    agent.send(Prompt("p", "Look", (Image("image/png", "AAAA"),)))
    assert agent.last["params"]["prompt"] == [{"type": "text", "text": "Look"}]
    for words in ("`Read(src/**)`", "gateway's tools", "`big`", "no plan mode", "no images"):
        assert words in agent.notices


@pytest.mark.parametrize(("abilities", "fork"), [({}, False), ({"loadSession": True}, True)])
def test_an_agent_that_cannot_resume_or_fork_loses_the_context_aloud(abilities, fork):
    agent = Agent(abilities, resume_id="s", fork=fork)
    assert agent.events == [ContextLost(f"this agent cannot {'fork' if fork else 'resume'}")]


def test_the_history_that_loading_replays_is_not_posted_again():
    agent = Agent({"loadSession": True, "mcpCapabilities": {"http": True}}, resume_id="s", **TOOLS)
    assert agent.last["method"] == "session/load"
    assert agent.last["params"]["mcpServers"][0]["headers"][0]["value"] == "Bearer the-token"
    agent.chunk("An old answer.")
    agent.update("tool_call", toolCallId="old", title="ls")
    agent.say(id=agent.last["id"], result=None)
    assert agent.events == [Bound("s"), Ready()]


def test_a_missing_login_keeps_the_context_and_fails_each_prompt_with_advice():
    agent = Agent({"loadSession": True}, agent={"preset": "gemini"}, resume_id="s")
    assert agent.fail(-32000, "Authentication required") == [SignedOut(), Ready()]
    ended = agent.send(Prompt("p", "Hello"))[-1]
    assert ended.outcome == "failed" and "GEMINI_API_KEY" in ended.text


def test_a_conversation_that_opens_without_an_id_fails_each_prompt():
    agent = Agent()
    agent.reply()
    assert "does not speak ACP" in agent.send(Prompt("p", "Hello"))[-1].text


def test_instructions_go_in_the_system_prompt_or_else_with_the_first_answered_prompt():
    able = Agent({"sessionCapabilities": {"systemPrompt": {}}}, agent={"instructions": "Be brief."})
    assert able.last["params"]["systemPrompt"]["content"][0]["text"] == "Be brief."
    assert "Be brief." not in str(able.in_turn().last)

    agent = Agent(agent={"instructions": "Be brief."}).in_turn()
    agent.fail(-32603, "Internal error")
    agent.send(Prompt("q", "Again"))
    assert "Be brief." in str(agent.last)
    agent.reply(stopReason="end_turn")
    agent.send(Prompt("r", "/etc/hosts is wrong"))
    assert agent.last["params"]["prompt"][0]["text"] == "Message: /etc/hosts is wrong"


def test_only_commands_that_the_agent_lists_are_sent():
    agent = Agent()
    agent.reply(sessionId="s")
    listed = [{"name": "init", "description": "Set up"}]
    assert agent.update("available_commands_update", availableCommands=listed) == [Ready(("init",))]
    assert agent.send(Prompt("p", "/compact", command=True))[-1].outcome == "failed"
    agent.send(Prompt("q", "/init now", command=True))
    assert agent.last["params"]["prompt"][0]["text"] == "/init now"


def test_a_sentence_that_begins_with_an_unlisted_command_is_a_prompt():
    agent = Agent()
    agent.reply(sessionId="s")
    agent.update("available_commands_update", availableCommands=[])
    assert agent.send(Prompt("p", "/compact keep it", command=True))[-1].outcome == "failed"
    agent.send(Prompt("q", "/checkout returns 500", command=True))
    assert agent.last["params"]["prompt"][0]["text"] == "Message: /checkout returns 500"


def test_a_prompt_waits_until_the_agent_has_left_a_mode_that_never_asks():
    agent = Agent().in_turn(**modes("yolo"))
    assert agent.last["params"] == {"sessionId": "s", "modeId": "default"}
    agent.reply()
    assert agent.last["method"] == "session/prompt"


def test_a_prompt_that_is_still_waiting_can_be_stopped():
    agent = Agent(agent={"permissions": "plan"}).in_turn(**modes("default"))
    assert agent.send(Interrupt()) == [TurnEnded(("p",), "", "interrupted")]
    agent.reply()
    assert agent.last["method"] == "session/set_mode"


def test_the_model_can_be_changed_and_changed_back_in_the_older_way():
    agent = Agent(agent={"model": "big"})
    offered = [{"modelId": "auto"}, {"modelId": "big"}]
    agent.reply(sessionId="s", models={"currentModelId": "auto", "availableModels": offered})
    assert agent.all(Ready) == [Ready((), ("auto", "big"))]
    agent.reply()
    agent.send(SetModel(None))
    assert [m["params"]["modelId"] for m in agent.written[-2:]] == ["big", "auto"]


def test_the_agent_may_enter_plan_mode_but_only_a_person_lets_it_leave():
    agent = Agent().in_turn(**modes("default"))
    assert agent.chunk("[MODE_UPDATE] plan") == [ModeChanged("plan")]
    assert agent.update("current_mode_update", currentModeId="default") == []
    assert agent.ask(**touching("edit", "/work/a")) == "no"
    plan = [{"type": "content", "content": {"type": "text", "text": "1. Edit."}}]
    ask = agent.ask(kind="switch_mode", content=plan)
    assert (ask.kind, ask.detail) == ("plan", "1. Edit.")
    assert agent.send(Answer(ask.id, "allow")) == [ModeChanged("ask")] and agent.chosen == "yes"
    agent.send(SetPermissions("plan"))
    ask = agent.ask(kind="switch_mode", content=plan)
    with_edits = Answer(ask.id, "allow", accept_edits=ask.offers_edits)
    assert agent.send(with_edits) == [ModeChanged("accept-edits")]
    assert agent.ask(**touching("edit", "/work/a")) == "yes"


@pytest.mark.parametrize(
    ("permissions", "call", "verdict"),
    [
        ("ask", running("git status -s"), "yes"),
        ("ask", running("git status; rm x"), "ask"),
        ("ask", running("git statuses"), "ask"),
        ("ask", {"kind": "execute", "title": "git status"}, "ask"),
        ("ask", touching("edit", "/work/a"), "ask"),
        ("ask", touching("read", "/attachments/1/a.png"), "yes"),
        ("ask", touching("read", "/attachments/../etc/a"), "ask"),
        ("ask", {"name": "mcp__gateway__reply"}, "yes"),
        ("ask", {"_meta": {"gemini-cli": {"mcp": {"server_name": "gateway"}}}}, "yes"),
        ("ask", {"title": "mcp__gateway__reply"}, "ask"),
        ("accept-edits", touching("edit", "/work/a"), "yes"),
        ("accept-edits", touching("edit", "/work/../a"), "ask"),
        ("accept-edits", touching("edit", "/work/opencode.json"), "ask"),
        ("accept-edits", {"kind": "edit"}, "ask"),
        ("accept-edits", running("touch a"), "ask"),
        ("plan", touching("delete", "/work/a"), "no"),
        ("bypass", running("touch a"), "yes"),
        ("bypass", touching("read", "//secrets/key"), "no"),
    ],
)
def test_the_permissions_answer_before_a_person_is_asked(permissions, call, verdict):
    settings = {"permissions": permissions, "allowed_tools": ["Bash(git status:*)"]}
    agent = Agent(agent=settings, protected=("/secrets",), readable=("/attachments",)).in_turn()
    outcome = agent.ask(**call)
    assert ("ask" if isinstance(outcome, Asked) else outcome) == verdict


def test_allowing_for_the_session_is_our_rule_and_never_the_agents_own():
    agent = Agent(agent={"preset": "gemini"}).in_turn()
    ask = agent.ask(kind="execute", title="make test")
    agent.send(Answer(ask.id, "allow-session"))
    assert (agent.chosen, ask.rules) == ("yes", ("Bash(make test)",))
    assert agent.ask(kind="execute", title="make test") == "yes"
    assert agent.ask(**running("rm *")).scope is None
    assert agent.ask([OPTIONS[0]], **running("make test")) == "cancelled"
    assert "lasting permission" in agent.notices


def test_several_ways_to_allow_become_a_question():
    agent = Agent().in_turn()
    ask = agent.ask([*OPTIONS, {"optionId": "b", "name": "Other way", "kind": "allow_once"}])
    assert ask.questions[0].options == ("Yes", "Other way")
    agent.send(Answer(ask.id, "allow", ("Other way",)))
    assert agent.chosen == "b"


def test_a_small_change_to_a_long_file_is_shown_as_that_change():
    old = "\n".join(map(str, range(5000)))
    diff = {"type": "diff", "path": "/work/a", "oldText": old, "newText": old.replace("2500", "x")}
    detail = Agent().in_turn().ask(kind="edit", content=[diff]).detail
    assert detail.startswith("`a` · +1 −1\n")
    assert (
        detail.partition("\n")[2]
        == "```diff\n 2497\n 2498\n 2499\n-2500\n+x\n 2501\n 2502\n 2503\n```"
    )


def test_stopping_cancels_open_requests_and_those_that_cross_it():
    agent = Agent().in_turn()
    ask = agent.ask(**running("ls"))
    assert agent.send(Interrupt()) == [AskWithdrawn(ask.id)]
    assert (agent.written[-2]["method"], agent.chosen) == ("session/cancel", "cancelled")
    agent.send(SetPermissions("accept-edits"))
    assert agent.ask(**touching("edit", "/work/a")) == "cancelled"
    assert agent.reply(stopReason="cancelled")[-1].outcome == "interrupted"


def test_the_answer_is_the_last_message_and_the_cost_is_this_turns():
    agent = Agent().in_turn()
    for cost in (0.5, 2.0):
        agent.chunk("First.", messageId="m1")
        agent.chunk("Sec", messageId="m2")
        agent.chunk("ond.", messageId="m2")
        agent.update("usage_update", used=1, size=9, cost={"amount": cost, "currency": "USD"})
        agent.reply(stopReason="end_turn", usage={"inputTokens": 7, "outputTokens": "many"})
        agent.send(Prompt("p", "More"))
    assert agent.all(Said) == [Said("First."), Said("Second.")] * 2
    assert agent.all(TurnEnded)[-1] == TurnEnded(("p",), "Second.", "done", Usage(7, 0, 1.5))


def test_a_turn_that_is_cut_short_says_so():
    agent = Agent().in_turn()
    agent.chunk("Half an ans")
    agent.reply(stopReason="max_tokens")
    assert agent.all(TurnEnded)[0].text == "Half an ans" and "limit of tokens" in agent.notices
    agent.send(Prompt("q", "More"))
    assert agent.reply(stopReason="refusal")[-1].outcome == "failed"


@pytest.mark.parametrize("method", ["fs/write_text_file", "session/request_permission"])
def test_an_unknown_or_unreadable_request_is_refused_rather_than_left_open(method):
    agent = Agent().in_turn()
    assert agent.say(id=9, method=method, params={}) == []
    assert agent.last["id"] == 9 and "error" in agent.last


@pytest.mark.parametrize("line", [b"banner", b"\xff", b"[]", b'{"id": 3}', b'{"method": "x"}'])
def test_a_line_that_makes_no_sense_changes_nothing(line):
    agent = Agent().in_turn()
    before = agent.codec.snapshot()
    assert agent.hear(line) == [] and agent.codec.snapshot() == before


def test_a_rule_for_a_command_holds_only_in_the_workspace():
    agent = Agent(agent={"allowed_tools": ["Bash(sh job.sh)"]}).in_turn()
    assert agent.ask(kind="execute", rawInput={"command": "sh job.sh", "cwd": "/work/"}) == "yes"
    ask = agent.ask(kind="execute", rawInput={"command": "sh job.sh", "cwd": "/other"})
    assert "In `/other`" in ask.detail and not ask.rules


def test_each_message_tries_again_to_open_a_conversation_that_would_not():
    table = {"backend": "acp", "workspace": "/work", "command": ["agent"]}
    codec = AcpBackend().codec(Launch(agent=AcpSettings(**table), env={}, **TOOLS))

    def answer(request, **fields):
        return codec.decode(json.dumps({"id": json.loads(request.line)["id"], **fields}).encode())

    refusal = {"code": -32000, "message": "No login."}
    abilities = {"protocolVersion": 1, "agentCapabilities": {"mcpCapabilities": {"http": True}}}
    (opening,) = answer(*codec.start(), result=abilities)
    answer(opening, error=refusal)
    assert opening in list(codec.encode(Prompt("p1", "Hello")))
    assert "No login." in answer(opening, error=refusal)[-1].text
    assert opening in list(codec.encode(Prompt("p2", "Signed in")))
    assert "the-token" not in str(codec.snapshot())
    assert b"Signed in" in answer(opening, result={"sessionId": "s"})[-1].line


def test_a_form_is_asked_and_answered_or_cancelled_with_its_turn():
    agent = Agent().in_turn()
    assert "elicitation" in agent.written[0]["params"]["clientCapabilities"]
    request = {"method": "elicitation/create", "params": FORM | {"mode": "form", "sessionId": "s"}}
    schema.check({"jsonrpc": "2.0", **request})
    agent.say(id=5, **request)
    for text in ("4", "No"):
        agent.send(Answer(agent.all(Asked)[-1].id, "allow", (text,)))
    assert agent.last["result"] == {"action": "accept", "content": {"berth": 4, "paid": False}}

    [ask] = agent.say(id=6, **request)
    assert agent.send(Interrupt()) == [AskWithdrawn(ask.id)]
    assert agent.last["result"] == {"action": "cancel"}


def offering(*ids):
    return [{"id": method, "name": method} for method in ids]


@pytest.mark.parametrize(("configured", "used"), [(None, "cached_token"), ("browser", "browser")])
def test_an_agent_that_wants_it_is_authenticated_and_asked_again(configured, used):
    agent = Agent(
        {"mcpCapabilities": {"http": True}, "sessionCapabilities": {"systemPrompt": {}}},
        logins=offering("browser", "cached_token"),
        agent={"auth_method": configured, "instructions": "Be brief."},
        **TOOLS,
    )
    opening = agent.last
    assert SignedOut() not in agent.fail(-32000, "Authentication required")
    assert (agent.last["method"], agent.last["params"]) == ("authenticate", {"methodId": used})
    agent.reply()
    assert agent.last == opening and "Bearer the-token" in str(opening)
    assert Bound("s") in agent.reply(sessionId="s")


def test_a_refused_login_is_reported_and_points_to_the_login_command():
    agent = Agent(agent={"login_command": ["agent", "login"]})
    assert SignedOut() in agent.fail(-32000, "Authentication required")
    assert "/login" in agent.codec.open_error


@pytest.mark.parametrize(
    ("logins", "configured", "refusals", "advice"),
    [
        (offering("oauth", "api-key"), None, 1, "`auth_method` to one that it offers: `oauth`"),
        ([{"id": "cached_token", "name": "Saved", "type": "terminal"}], None, 1, "Sign in"),
        (offering("oauth"), "typo", 1, "`typo`, but it offers `oauth`"),
        (offering("cached_token"), None, 2, "`cached_token` did not sign it in"),
    ],
)
def test_an_agent_that_cannot_be_authenticated_says_what_to_do(
    logins, configured, refusals, advice
):
    agent = Agent(logins=logins, agent={"auth_method": configured})
    for _ in range(refusals):
        agent.fail(-32000, "Authentication required")
    assert advice in agent.send(Prompt("p", "Hello"))[-1].text
    assert len(agent.written) == 1 + refusals


def test_a_login_that_failed_at_the_start_is_tried_again_only_for_the_second_message():
    table = {"backend": "acp", "workspace": "/work", "command": ["agent"], "auth_method": "web"}
    codec = AcpBackend().codec(Launch(agent=AcpSettings(**table), env={}))
    refusal = {"code": -32000, "message": "Authentication required"}

    def answer(request, **response):
        line = {"id": json.loads(request.line)["id"], **response}
        return codec.decode(json.dumps(line).encode())[-1]

    opening = answer(*codec.start(), result={"protocolVersion": 1, "authMethods": offering("web")})
    login = answer(opening, error=refusal)
    answer(login, error=refusal)
    list(codec.encode(Prompt("first", "Hello")))
    assert answer(opening, error=refusal).outcome == "failed"
    list(codec.encode(Prompt("second", "Hello")))
    assert answer(opening, error=refusal) == login


def test_a_prompt_that_needs_authentication_is_repeated_once():
    agent = Agent(logins=offering("cached_token"))
    agent.reply(sessionId="s")
    codec = agent.codec  # The prompt is in no snapshot, so this codec is not rebuilt.

    def answer(request, **response):
        line = {"id": json.loads(request.line)["id"], **response}
        return codec.decode(json.dumps(line).encode())[-1]

    refusal = {"code": -32000, "message": "Authentication required"}
    *_, prompt = codec.encode(Prompt("p", "Hello"))
    assert answer(answer(prompt, error=refusal), result={}) == prompt
    assert answer(prompt, error=refusal).outcome == "failed"
