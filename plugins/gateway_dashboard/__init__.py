"""A live view of the gateway, at / on the HTTP port. The page gets all its data from the API."""

from pathlib import Path

from gateway.api import Extension, StaticFiles, hookimpl


class Dashboard(Extension):
    static_files = (StaticFiles("/", Path(__file__).with_name("static")),)


@hookimpl
def register_extension() -> Extension:
    return Dashboard()
