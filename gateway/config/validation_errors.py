"""pydantic's errors as problems of a config file. No value is repeated: it may be secret."""

import typing

from pydantic import BaseModel, ValidationError

from gateway.base.wording import unknown_name
from gateway.config.problems import Location, Problem


def explain(error: ValidationError, model: type[BaseModel], at: Location) -> list[Problem]:
    problems = []
    for found in error.errors(include_input=False, include_url=False):
        where = found["loc"]
        match found["type"]:
            case "extra_forbidden":
                text = unknown_name("key", str(where[-1]), _keys_at(model, where[:-1]))
            case "missing":
                text = "this key is required, and is missing or blank"
            case "tuple_type" | "list_type":
                text = "expected a list in square brackets"
            case "dict_type" | "model_type":
                text = "expected a table"
            case "path_type":
                text = "expected a path in quotes"
            case _:
                text = (
                    found["msg"]
                    .removeprefix("Value error, ")
                    .replace("Input should be", "expected")
                )
        problems.append(Problem((*at, *where), text, found["type"] != "extra_forbidden"))
    return problems


def _keys_at(annotation: object, where: Location) -> list[str]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        if not where:
            return list(fields)
        field = fields.get(str(where[0]))
        return _keys_at(field.annotation, where[1:]) if field else []
    below = where[1:] if typing.get_origin(annotation) in (dict, list, tuple) else where
    return [key for inner in typing.get_args(annotation) for key in _keys_at(inner, below)]
