"""The OpenAPI document, made from the routes as they now are."""

import logging
from collections.abc import Iterable
from typing import Any

from pydantic import PydanticUserError

from gateway.base.version import version
from gateway.web.routes import BYTES, Route

log = logging.getLogger(__name__)

Json = dict[str, Any]

_ERROR = {"type": "object", "properties": {"error": {"type": "string"}}, "required": ["error"]}
_RESPONSES = {
    "200": {"description": "The result.", "content": {"application/json": {"schema": {}}}},
    "default": {"description": "A refusal.", "content": {"application/json": {"schema": _ERROR}}},
}
_HEALTH = {
    "operationId": "health",
    "summary": "Whether the gateway is serving",
    "security": [],
    "responses": _RESPONSES,
}


def document(routes: Iterable[Route]) -> Json:
    paths: dict[str, Json] = {"/health": {"get": _HEALTH}}
    schemas: Json = {}
    for route in routes:
        described = _operation(route, _schema(route, schemas))
        paths.setdefault(route.path, {}).setdefault(route.method.lower(), described)
    return {
        "openapi": "3.1.0",
        "info": {"title": "Coding Agent Gateway", "version": version()},
        "security": [{"key": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas,
        },
    }


def _schema(route: Route, shared: Json) -> Json:
    """Nested models go into `shared`, under names that two plugins cannot both use."""
    prefix = f"{route.name}."
    try:
        schema = route.params.model_json_schema(
            ref_template=f"#/components/schemas/{prefix}{{model}}"
        )
    except PydanticUserError as error:
        log.warning("the arguments of %s cannot be described: %s", route.name, error.message)
        return {}
    shared |= {prefix + name: nested for name, nested in schema.pop("$defs", {}).items()}
    return schema


def _operation(route: Route, schema: Json) -> Json:
    fields, required = dict(schema.get("properties", {})), schema.get("required", [])
    parameters = [
        _parameter(name, "path", fields.pop(name, {"type": "string"}), required=True)
        for name in route.placeholders
    ]
    parameters += [
        _parameter(name, "header", {"type": "string", "description": meaning}, required=False)
        for name, meaning in route.headers.items()
    ]
    operation: Json = {
        "operationId": route.name,
        "summary": route.description,
        "parameters": parameters,
        "responses": _RESPONSES | dict(route.responses),
    }
    if route.takes_bytes:
        operation["requestBody"] = {
            "content": {BYTES: {"schema": {"type": "string", "format": "binary"}}}
        }
    if route.takes_bytes or route.method != "POST":
        parameters += [_parameter(n, "query", s, required=n in required) for n, s in fields.items()]
    elif fields:
        needed = [name for name in required if name in fields]
        body = {"properties": fields, "required": needed, "additionalProperties": False}
        operation["requestBody"] = {
            "required": bool(needed),
            "content": {"application/json": {"schema": {"type": "object"} | body}},
        }
    return operation


def _parameter(name: str, place: str, schema: Json, *, required: bool) -> Json:
    """Outside a body, the way to say null is to leave the parameter out."""
    if (null := {"type": "null"}) in schema.get("anyOf", ()):
        kinds = [kind for kind in schema["anyOf"] if kind != null]
        rest = {k: v for k, v in schema.items() if k != "anyOf" and v is not None}
        schema = rest | (kinds[0] if len(kinds) == 1 else {"anyOf": kinds})
    meaning = {"description": schema["description"]} if "description" in schema else {}
    return {"name": name, "in": place, "required": required, "schema": schema} | meaning
