"""Approvals, questions, plans and the rules for files, on the real binary."""

import json
import re
from pathlib import Path

import pytest

from gateway.api import (
    Answer,
    Asked,
    AskWithdrawn,
    Interrupt,
    ModeChanged,
    Notice,
    Question,
    SetPermissions,
    TurnEnded,
)
from gateway.testing.model_api import ModelAPI, Say, Tool
from tests.agents import SETUP_FILES
from tests.agents.extras import ASKING_SERVER, hooks
from tests.plugins.claude.agent import Claude, bash


def read(path: Path) -> Tool:
    return Tool("Read", {"file_path": str(path)})


def write(path: Path, content: str = "new\n") -> Tool:
    return Tool("Write", {"file_path": str(path), "content": content})


async def test_allow_deny_and_withdraw(claude: Claude, model: ModelAPI):
    model.script("cue", bash("touch yes"), bash("touch no"), bash("touch never"))
    agent = await claude.start()
    agent.say("cue")

    asked = await agent.next(Asked)
    assert (asked.kind, asked.title, asked.background) == ("approval", "Run a command", False)
    assert asked.detail == "```sh\ntouch yes\n```"
    agent.send(Answer(asked.id, "allow"))
    agent.send(Answer((await agent.next(Asked)).id, "deny", reason="not-today"))
    last = await agent.next(Asked)
    agent.send(Interrupt())

    assert await agent.next(AskWithdrawn) == AskWithdrawn(last.id)
    assert (await agent.next(TurnEnded)).outcome == "interrupted"
    assert [path.name for path in claude.workspace.iterdir()] == ["yes"]
    assert "not-today" in claude.results("cue")[1]


async def test_allow_for_session_allows_what_it_says(claude: Claude, model: ModelAPI):
    opaque = "echo $(echo ran) >> log"
    model.script(
        "cue",
        *(bash("touch a"), bash("touch a b")),
        *(bash(opaque, description="once"), bash(opaque, description="twice")),
        *(write(claude.workspace / "c"), write(claude.workspace / "d")),
        bash("echo $(echo other) >> log"),
    )
    agent = await claude.start()
    agent.say("cue")

    for scope in ("commands that start with “touch a”", "this exact command", "all file edits"):
        asked = await agent.next(Asked)
        assert asked.scope.startswith(scope)
        agent.send(Answer(asked.id, "allow-session"))
    assert "other" in (await agent.next(Asked)).detail
    assert sorted(path.name for path in claude.workspace.iterdir()) == ["a", "b", "c", "d", "log"]
    assert (claude.workspace / "log").read_text() == "ran\nran\n"
    assert agent.all(ModeChanged) == [ModeChanged("accept-edits")]


async def test_the_rules_of_an_approval_serve_a_later_process(claude: Claude, model: ModelAPI):
    model.script("cue", bash("sh build.sh a,b"), bash("sh build.sh '(c)'"))
    first = await claude.start()
    first.say("cue")
    rules = (await first.next(Asked)).rules
    assert rules == ("Bash(sh build.sh a,b)",)

    second = await claude.start(allowed_tools=rules)
    second.say("cue")
    asked = await second.next(Asked)
    assert "(c)" in asked.detail and asked.rules == ()


async def test_an_edit_is_shown_as_a_diff(claude: Claude, model: ModelAPI):
    path = claude.workspace / "menu.txt"
    path.write_text("tea\ntoast\n")
    edit = {"file_path": str(path), "old_string": "tea\ntoast", "new_string": "tea\njam"}
    model.script("cue", read(path), Tool("Edit", edit))
    agent = await claude.start()
    agent.say("cue")
    detail = (await agent.next(Asked)).detail
    assert detail == "`menu.txt` · +1 −1\n```diff\n tea\n-toast\n+jam\n```"


async def test_a_question(claude: Claude, model: ModelAPI):
    options = [{"label": "Tea", "description": "Hot"}, {"label": "Juice", "description": "Cold"}]
    question = {"question": "Which?", "header": "Drink", "options": options, "multiSelect": True}
    model.script("cue", Tool("AskUserQuestion", {"questions": [question]}), Say("noted"))
    agent = await claude.start()
    agent.say("cue")

    asked = await agent.next(Asked)
    assert asked.kind == "question"
    assert asked.questions == (Question("Which?", ("Tea", "Juice"), ("Hot", "Cold"), True),)
    agent.send(Answer(asked.id, "allow", answers=("elderflower",)))
    await agent.next(TurnEnded)
    assert "elderflower" in claude.results("cue")[0]


async def test_a_request_names_its_sub_agent_and_has_all_of_a_long_command(claude, model):
    agent, long = await claude.start(), f"python3 -c {'1' * 2000}"
    model.script("task-check", bash(long), Say("Checked."))
    for background in (False, True):
        task = {"description": "Check it", "prompt": "task-check", "run_in_background": background}
        await agent.prompt(Tool("Agent", task), Say("Done."))
        ask = await agent.next(Asked)
        assert (ask.agent, ask.full_detail) == ("Check it", long)
        agent.send(Answer(ask.id, "deny"))
        await agent.next(TurnEnded)


async def test_a_plan_and_the_modes(claude: Claude, model: ModelAPI):
    agent = await claude.start()
    agent.send(SetPermissions("plan"))
    await agent.turn(text="think about it")
    assert not agent.all(ModeChanged), "the gateway asked for that change"

    plan_file = re.search(r"/[\w/.-]+/plans/[\w-]+\.md", json.dumps(model.calls[-1].body))[0]
    model.script("cue", write(Path(plan_file), "# Boil water"), Tool("ExitPlanMode", {}))
    agent.say("cue")
    asked = await agent.next(Asked)
    assert (asked.kind, asked.detail) == ("plan", "# Boil water")
    agent.send(Answer(asked.id, "allow"))
    assert await agent.next(ModeChanged) == ModeChanged("ask")

    agent.send(SetPermissions("bypass"))
    assert "would not change the permissions" in (await agent.next(Notice)).text


async def test_plan_mode_asks_and_does_not_leave_it_to_the_check_of_auto_mode(claude: Claude):
    agent = await claude.start(permissions="auto")
    agent.send(SetPermissions("plan"))
    await agent.asked(bash("python3 -c 1"), "deny")
    agent.send(SetPermissions("auto"))
    await agent.turn(Say("Done."))
    assert not agent.all(Notice | ModeChanged)

    # Only Anthropic's servers give a verdict, or have Claude Code leave the mode.
    denied = {"subtype": "permission_denied", "decision_reason_type": "classifier"}
    denied |= {"tool_name": "Bash", "decision_reason": "Pushes to main"}
    left = {"subtype": "status", "permissionMode": "default"}
    for line in (denied, left):
        agent.hear(json.dumps({"type": "system", **line}).encode())
    refused, lost, changed = agent.all(Notice | ModeChanged)
    assert refused.text.endswith("refused a call of `Bash`: Pushes to main")
    assert "not in `auto`" in lost.text and changed == ModeChanged("ask")


async def test_auto_mode_that_a_policy_forbids_is_reported(claude: Claude):
    claude.configure(permissions={"disableAutoMode": "disable"})
    agent = await claude.start(permissions="auto")
    assert "not in `auto`" in (await agent.next(Notice)).text
    assert await agent.next(ModeChanged) == ModeChanged("ask")
    agent.send(SetPermissions("auto"))
    assert "disabled by settings" in (await agent.next(Notice)).text
    assert await agent.next(ModeChanged) == ModeChanged("ask")


async def test_protected_files_are_denied_even_to_allowed_tools(claude: Claude, model: ModelAPI):
    folder, config = claude.workspace / "state (old), [1]*", claude.home / "config.toml"
    secrets = [folder / "deep" / "db", config, claude.home / ".claude" / ".credentials.json"]
    for path in secrets:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text('{"word": "swordfish"}')
    (link := claude.workspace / "link").symlink_to(config)
    (neighbour := claude.home / "config.toml.example").write_text("harmless")
    model.script("cue", read(neighbour), *map(read, [*secrets, link]), write(folder / "new"))
    agent = await claude.start(protected=(folder, config), allowed_tools=("Read", "Write"))
    await agent.turn(text="cue")

    harmless, *refusals = claude.results("cue")
    assert "harmless" in harmless
    assert ["denied" in refusal for refusal in refusals] == [True] * 5, refusals
    assert "swordfish" not in json.dumps(model.calls[-1].body) and not (folder / "new").exists()


@pytest.mark.parametrize(
    "options", [{"permissions": "accept-edits"}, {"allowed_tools": ("Edit", "Write")}]
)
async def test_accepting_edits_leaves_out_every_agents_and_gits_setup(claude: Claude, options):
    (workspace := claude.workspace / ".codex" / "a (1), [2]").mkdir(parents=True)
    ordinary = ["plain", ".claude/worktrees/fix/plain"]
    agent = await claude.start(workspace=workspace, **options)
    edits = {name: write(workspace / name) for name in (*ordinary, *SETUP_FILES)}
    assert await agent.unasked(edits) == ordinary


@pytest.mark.parametrize(
    "rules, path",
    [
        (("Edit(.githooks/**)",), ".githooks/pre-commit"),
        (("Edit(./opencode.json)",), "opencode.json"),
        (("Write", "Write(**/.codex/*.toml)"), "sub/.codex/config.toml"),
        (("Edit(docs/**), Edit(.cursor/**)",), ".cursor/mcp.json"),
    ],
)
async def test_a_rule_that_spells_out_a_setup_name_covers_it(claude: Claude, rules, path):
    others = ("Edit(**/*.json)", "Edit(my.gemini/**)", "Read(.gemini/**)")
    agent = await claude.start(allowed_tools=(*rules, *others))
    edits = {name: write(claude.workspace / name) for name in (path, ".gemini/settings.json")}
    assert await agent.unasked(edits) == [path]


@pytest.mark.parametrize("name", ["a) b", "a (b", "a\\b ", "#!{a,b}*"])
async def test_an_odd_workspace_name_voids_no_rule(claude: Claude, name: str):
    (workspace := claude.workspace / name).mkdir()
    (secret := claude.home / "secret").write_text("swordfish")
    agent = await claude.start(
        workspace=workspace, protected=(secret,), allowed_tools=("Read", "Write")
    )
    calls = {"setup": write(workspace / "opencode.json"), "secret": read(secret)}
    assert await agent.unasked(calls) == ["secret"]
    assert "denied" in claude.model.calls[-1].tool_results[0]


async def test_what_runs_without_asking(claude: Claude, model: ModelAPI, tmp_path: Path):
    (inbox := tmp_path / "in box").mkdir()
    (inbox / "letter").write_text("dear-agent")
    (claude.workspace / "build.sh").write_text("echo built")
    steps = read(inbox / "letter"), bash("sh build.sh all"), write(claude.workspace / "a")
    model.script("cue", *steps, write(inbox / "forged"))
    agent = await claude.start(
        readable=(inbox,), allowed_tools=("Bash(sh build.sh:*)",), permissions="accept-edits"
    )
    agent.say("cue")

    assert "forged" in (await agent.next(Asked)).detail
    letter, built, _ = claude.results("cue")
    assert "dear-agent" in letter and "built" in built and (claude.workspace / "a").exists()


async def test_no_lasting_rule_is_offered_where_a_person_is_insisted_on(claude: Claude):
    claude.configure(permissions={"ask": ["Bash(npm test:*)", "Edit(prices.txt)"]})
    (claude.workspace / "link").symlink_to(claude.home)
    agent = await claude.start()
    names = ("prices.txt", ".mcp.json", ".bashrc", "link/a", "../a")
    commands = ("npm test", "pytest && npm test", "cd link && pytest")
    for call in (*map(bash, commands), *(write(claude.workspace / name) for name in names)):
        assert (await agent.asked(call, "deny")).lasting == (), call
    fetch = Tool("WebFetch", {"url": f"{claude.model.url}/page", "prompt": "Read it."})
    (rule,) = (await agent.asked(fetch, "deny")).lasting
    assert rule.covers == "WebFetch for domain:127.0.0.1"


async def test_without_its_own_tools_it_has_only_the_gateways(claude: Claude, model: ModelAPI):
    servers = json.dumps({"mcpServers": {"port": ASKING_SERVER | {"alwaysLoad": True}}})
    (claude.home / ".claude.json").write_text(servers)
    claude.configure(hooks=hooks(UserPromptSubmit="touch hooked"))
    agent = await claude.start(own_tools=False, allowed_tools=["Bash", "Write", "mcp__port"])
    calls = [
        Tool("mcp__gateway__echo", {"text": "Heard."}),
        bash("touch commanded"),
        write(claude.workspace / "written"),
        Tool("mcp__port__read", {"path": __file__}),
    ]
    await agent.turn(*calls, Say("Done."))

    assert set(model.calls[-1].tools) - {"DeferredToolPlaceholder"} == {"mcp__gateway__echo"}
    heard, *refused = claude.results(model.calls[-1].cue)
    assert "Heard." in heard
    assert ["No such tool" in result for result in refused] == [True] * 3
    assert not list(claude.workspace.iterdir())
