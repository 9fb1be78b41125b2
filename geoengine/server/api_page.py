"""The /docs page: the OpenAPI document as HTML, with a request to copy for each service."""

import json
import re
import shlex
from html import escape
from urllib.parse import urlencode

from geoengine.server.openapi import SAME_AS_GET
from geoengine.server.options import SEPARATORS
from geoengine.server.replies import Json

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2733; max-width: 56em; margin: 2em auto;
  padding: 0 1em }
h2 { font: 600 16px ui-monospace, monospace; margin: 2em 0 0; padding-top: 1em;
  border-top: 1px solid #e3e6ea; overflow-wrap: anywhere }
td { padding: 2px 1em 2px 0; vertical-align: top } a { color: #005f96 } i { color: #5b6673 }
code, pre { background: #eef0f3; padding: 0 3px; border-radius: 3px; overflow-wrap: anywhere }
pre { padding: 8px 10px; white-space: pre-wrap } summary { cursor: pointer; font-weight: 600 }
nav a { margin-right: .6em }
@media (max-width: 600px) { td { display: block } td:first-child { padding: 8px 0 0 } }
"""
_ORIGIN = "http://127.0.0.1:5000"  # the page's script puts its own address in place of this
_SCRIPT = f"""for (const each of document.querySelectorAll("pre")) each.textContent =
  each.textContent.replace("{_ORIGIN}", new URL(".", location).href.slice(0, -1));"""
_SEPARATOR_NAMES = {";": "semicolons", ",": "commas"}
_ERRORS = {
    "400 InvalidUrl, InvalidService, InvalidVersion": "The path is not `/SERVICE/v1/PROFILE/...`.",
    "400 InvalidQuery": "An option or a body cannot be read, or the service has no such option.",
    "400 InvalidOptions, InvalidValue": "A value is out of range, or does not fit the others.",
    "400 NoSegment": "A point has no usable road near it.",
    "400 NoRoute, NoMatch, NoTrips": "No legal route joins the points.",
    "400 NotImplemented": "The server cannot honour these options together.",
    "400 TooBig": "The request is over a limit.",
    "401 Unauthorized": "The token is missing or wrong.",
    "403 Forbidden": "The server has no token, or the post came from a web page.",
    "503 Busy": "Too many requests are waiting. Try again after `Retry-After` seconds.",
}
_TOKEN = (
    "Start the server with a secret of 16 characters or more in `GEOENGINE_TOKEN`, and send it as "
    "`Authorization: Bearer TOKEN`."
)


def page(spec: Json) -> str:
    """Return a document as a page that needs nothing else."""
    schemas = spec["components"]["schemas"]
    operations = [
        (method.upper(), path, operation)
        for path, methods in spec["paths"].items()
        for method, operation in methods.items()
    ]
    names = dict.fromkeys([*(_name(path) for _, path, _ in operations), "errors"])
    refusal = {"code": "NoSegment", "message": "origin (0, 0) is far from any road"}
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><link rel="icon" href="data:,">',
        '<meta name="viewport" content="width=device-width"><title>geoengine API</title>',
        f"<style>{_STYLE}</style><h1>geoengine API</h1>",
        *(f"<p>{_marked(text)}</p>" for text in spec["info"]["description"].split("\n\n")),
        '<p><a href="./">Planner</a> · <a href="openapi.json">openapi.json</a></p><nav>',
        *(f'<a href="#{name}">{name}</a> ' for name in names),
        "</nav>",
        *(_operation(*each, schemas) for each in operations),
        '<h2 id="errors">Errors</h2><p>A refusal has a status, a code and a message.</p>',
        f"<pre>{escape(json.dumps(refusal))}</pre>{_table(_ERRORS)}<script>{_SCRIPT}</script>",
    ]
    return "".join(parts)


def _name(path: str) -> str:
    return path.partition("/v1/")[0].strip("/")


def _operation(method: str, path: str, operation: Json, schemas: Json) -> str:
    parameters = operation.get("parameters", ())
    body = operation.get("requestBody", {}).get("content", {}).get("application/json")
    is_second = method == "POST" and operation["summary"] == SAME_AS_GET
    anchor = "" if is_second else f' id="{_name(path)}"'
    parts = [f"<h2{anchor}>{method} {escape(path)}</h2><p>{_marked(operation['summary'])}"]

    examples = {each["name"]: each["example"] for each in parameters if "example" in each}
    address = path.format(coordinates=examples.pop("coordinates", ""))
    address += f"?{urlencode(examples)}" * bool(examples)
    command = ["curl", _ORIGIN + address]
    if method == "GET":
        parts.append(f' <a href=".{escape(address)}">Try it</a>')
    else:
        command += ["--json", json.dumps(body["example"])] if body else ["-X", "POST"]
    text = shlex.join(command)
    if "security" in operation:
        parts.append(f" {_marked(_TOKEN)}")
        text += ' -H "Authorization: Bearer $GEOENGINE_TOKEN"'
    parts.append(f"</p><pre>{escape(text)}</pre>")

    if parameters:
        options = {each["name"]: _about_parameter(each) for each in parameters}
        parts.append(f"<details open><summary>Options</summary>{_table(options)}</details>")
    elif body and not is_second:
        fields = _fields(body["schema"], schemas)
        parts.append(f"<details open><summary>Fields</summary>{_table(fields)}</details>")
    reply = operation["responses"]["200"]["content"].get("application/json")
    if reply and not is_second:
        outline = escape(_outline(reply["schema"], schemas))
        parts.append(f"<details><summary>Reply</summary><pre>{outline}</pre></details>")
    return "".join(parts)


def _about_parameter(parameter: Json) -> str:
    about = _about(parameter["schema"] | {"description": parameter["description"]})
    if separator := SEPARATORS.get(parameter["name"]):
        example = separator.join("ABC")
        about += f" Separate values with {_SEPARATOR_NAMES[separator]}: `{example}`."
    return about + " Required." * parameter.get("required", False)


def _about(schema: Json) -> str:
    """Return an option's description, with its choices, an example and its default."""
    about = schema.get("description", "")
    if choices := [f"`{each}`" for each in schema.get("enum", ()) if each]:
        about += f" One of {', '.join(choices)}." * (len(choices) > 1)
    if examples := schema.get("examples"):
        about += f" Such as `{examples[0]}`."
    if (default := schema.get("default")) is not None:
        about += f" Default: `{json.dumps(default).strip(chr(34))}`."
    return about


def _resolved(schema: Json, schemas: Json) -> Json:
    return schemas[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema


def _fields(schema: Json, schemas: Json, prefix: str = "") -> dict[str, str]:
    """Return what to say of each field of a body, and of the rows in its lists."""
    schema = _resolved(schema.get("items", schema), schemas)
    fields = {}
    for name, field in schema.get("properties", {}).items():
        needed = " Required." * (name in schema.get("required", ()))
        fields[prefix + name] = f"{_outline(field, {})}. {_about(field)}{needed}"
        fields |= _fields(field, schemas, f"{name}[].")
    return fields


def _outline(schema: Json, schemas: Json, indent: str = "") -> str:
    """Write a schema as JSON would look, with types for values. A name with ? may be absent."""
    if "$ref" in schema:
        return _outline(_resolved(schema, schemas), schemas, indent) if schemas else "row"
    if "const" in schema:
        return json.dumps(schema["const"])
    if "anyOf" in schema:
        return " or ".join(_outline(each, schemas, indent) for each in schema["anyOf"])
    if isinstance(schema.get("items"), dict):
        return f"[{_outline(schema['items'], schemas, indent)}]"
    if "properties" in schema:
        inner, required = f"{indent}  ", schema.get("required", ())
        lines = (
            f"{inner}{name}{'?' * (name not in required)}: {_outline(field, schemas, inner)}\n"
            for name, field in schema["properties"].items()
        )
        return f"{{\n{''.join(lines)}{indent}}}"
    kind = schema.get("type", "string")
    return kind if isinstance(kind, str) else " or ".join(kind)


def _table(rows: dict[str, str]) -> str:
    cells = (f"<tr><td><b>{escape(name)}</b><td>{_marked(about)}" for name, about in rows.items())
    return f"<table>{''.join(cells)}</table>"


def _marked(text: str) -> str:
    return re.sub("`([^`]*)`", r"<code>\1</code>", escape(text))
