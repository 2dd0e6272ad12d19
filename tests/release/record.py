"""Writes a release's folder. `freeze` runs this in the release's own Python."""

import asyncio
import json
import sys
from pathlib import Path

import gateway
from gateway.testing import Installation, ModelAPI
from tests.release import examples, files, interfaces, names, snapshots
from tests.release.scenario import Scenario


def write_json(file, data):
    file.write_text(json.dumps(data, indent=1, ensure_ascii=False) + "\n")


def write_facts(file, facts):
    file.parent.mkdir(exist_ok=True)
    file.write_text("".join(f"{fact}\n" for fact in sorted(set(facts))))


def full_snapshots():
    for name, snapshot in snapshots.FULL.items():
        codec = names.backends()[name].restore(snapshot)
        assert json.loads(json.dumps(codec.snapshot())) == snapshot, name
        assert not list(examples.at_their_default(codec)), name
        yield name, codec.snapshot()


async def record_run(folder):
    async with ModelAPI("unscripted") as model, Installation(model) as installation:
        try:
            written = await Scenario(installation).run(folder)
        except BaseException:
            print(installation.log)
            raise
        for name, data in written.items():
            write_json(folder / name, json.loads(files.frozen(installation, json.dumps(data))))


async def record_interfaces(folder):
    for surface, facts in (await interfaces.offered()).items():
        write_facts(folder / f"{surface}.txt", facts)


def main(checkout, folder):
    assert Path(gateway.__file__).is_relative_to(checkout), gateway.__file__
    classes = {place: examples.examples_of(kind) for place, kind in examples.CLASSES.items()}
    write_json(folder / "classes.json", classes)
    write_json(folder / "snapshots.json", dict(full_snapshots()))
    for surface, facts in names.SURFACES.items():
        write_facts(folder / "names" / f"{surface}.txt", facts())
    asyncio.run(record_interfaces(folder / "names"))
    asyncio.run(record_run(folder / "run"))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
