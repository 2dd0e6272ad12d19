"""The manual points only at things that exist."""

import re
from pathlib import Path

from gateway.api import AgentSettings
from gateway.config.machines import FleetSettings, MachineSettings

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    links = [
        (page, page.parent / (path or page.name), anchor)
        for page in PAGES
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    broken = [
        f"{page.name}: {target.name}#{anchor}"
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert links and broken == []


def test_every_key_of_an_agent_and_a_machine_is_in_a_table():
    rows = re.findall(r"^\| (`.*?) \|", (ROOT / "docs/configuration.md").read_text(), re.MULTILINE)
    keys = {key for m in (AgentSettings, MachineSettings, FleetSettings) for key in m.model_fields}
    assert keys - set(re.findall(r"\w+", " ".join(rows))) == set()


def test_every_file_that_the_architecture_names_exists():
    named = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "docs/architecture.md").read_text())
    missing = [n for n in named if not ((ROOT / n).exists() or (ROOT / "gateway" / n).exists())]
    assert named and missing == []
