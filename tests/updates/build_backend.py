"""Builds the test releases. It needs no package, so pip can use it with no index."""

import tomllib
import zipfile
from pathlib import Path


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    files = {
        str(file.relative_to(root)): file.read_bytes()
        for root, pattern in ((".", "gateway/**/*"), ("plugins", "**/*"))
        for file in Path(root).glob(pattern)
        if file.is_file() and file.suffix != ".pyc"
    }
    return _wheel(wheel_directory, files)


def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    return _wheel(wheel_directory, {"checkout.pth": f"{Path.cwd()}\n{Path.cwd()}/plugins\n"})


def _wheel(folder, files):
    project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
    stem = f"{project['name'].replace('-', '_')}-{project['version']}"
    plugins = "".join(f"{k} = {v}\n" for k, v in project["entry-points"]["gateway"].items())
    about = {
        "METADATA": "Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n".format(**project),
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": f"[gateway]\n{plugins}",
        "RECORD": "",
    }
    files |= {f"{stem}.dist-info/{name}": text for name, text in about.items()}
    files[f"{stem}.dist-info/RECORD"] = "".join(f"{name},,\n" for name in files)
    name = f"{stem}-py3-none-any.whl"
    with zipfile.ZipFile(Path(folder, name), "w") as wheel:
        for path, content in files.items():
            wheel.writestr(path, content)
    return name
