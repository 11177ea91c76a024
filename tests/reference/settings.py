"""The keys of a sweep file, as the schema has them, and the settings that every run has."""

import json

from sdgbench.orchestrator.api.reference import allowed_values, bullets, settings_list
from sdgbench.orchestrator.planning.sweep.owners import RUN_KEYS
from sdgbench.orchestrator.planning.sweep.schema import schema_text
from sdgbench.orchestrator.registry import docstrings
from sdgbench.orchestrator.registry.catalog import ROLES, setting_owners


def sweep_keys() -> dict[str, dict[str, dict]]:
    """For each section of the page, its keys with their schemas."""
    schema = json.loads(schema_text())
    top = schema["properties"]
    row = top["rows"]["additionalProperties"]["anyOf"][0]["properties"]
    return {
        "Keys that choose the runs": {
            key: {"description": schema["definitions"][key]["description"]} for key in RUN_KEYS
        },
        "Keys of the file": {key: own for key, own in top.items() if "$ref" not in own and key not in RUN_KEYS},
        "Keys of a row": {key: own for key, own in row.items() if not own.get("$ref", "").startswith("#/definitions")},
        "Keys of `search`": top["search"]["anyOf"][1]["properties"],
        "Keys of `table`": top["table"]["properties"],
    }


def entries() -> list[str]:
    keys = [f"## {title}\n\n{bullets(_key(*each) for each in own.items())}" for title, own in sweep_keys().items()]
    return keys + [
        f"## {role}\n\n{docstrings.description(owner)}\n\n{settings_list(owner)}"
        for role, owner in setting_owners()
        if role not in ROLES
    ]


def _key(key: str, schema: dict) -> str:
    # Where a key also takes a mapping, only its description can say all that it takes.
    is_plain = "anyOf" not in schema and key != "extends"
    values = allowed_values(
        schema if is_plain else {"anyOf": [own for own in schema.get("anyOf", ()) if "enum" in own]}
    )
    return f"`{key}`{f' ({values})' if values else ''}. {schema.get('description', '')}"
