"""The /docs page: the OpenAPI document as HTML."""

import re
from html import escape

from geoengine.server.replies import Json

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2733; max-width: 56em; margin: 2em auto;
  padding: 0 1em }
h2 { font: 600 16px ui-monospace, monospace; margin: 2em 0 0; padding-top: 1em;
  border-top: 1px solid #e3e6ea }
td { padding: 2px 1.5em 2px 0; vertical-align: top } a { color: #0072b2 }
code { background: #eef0f3; padding: 0 3px; border-radius: 3px }
"""


def page(spec: Json) -> str:
    """Return a document as a page that needs nothing else."""
    parts = [f"<p>{_marked(text)}</p>" for text in spec["info"]["description"].split("\n\n")]
    parts.append('<p><a href="./">Planner</a> · <a href="openapi.json">openapi.json</a></p>')
    for path, operations in spec["paths"].items():
        for method, operation in operations.items():
            parts.append(
                f"<h2>{method.upper()} {escape(path)}</h2><p>{_marked(operation['summary'])}"
            )
            if parameters := operation.get("parameters"):
                example = path.format(coordinates=parameters[0]["example"])
                rows = "".join(map(_row, parameters))
                parts.append(f' <a href=".{escape(example)}">Try it</a></p><table>{rows}</table>')
    head = '<!doctype html><html lang="en"><meta charset="utf-8"><link rel="icon" href="data:,">'
    head += f"<title>geoengine API</title><style>{_STYLE}</style><h1>geoengine API</h1>"
    return head + "".join(parts)


def _row(parameter: Json) -> str:
    choices = ", ".join(f"`{each}`" for each in parameter["schema"].get("enum", ()) if each)
    about = _marked(f"{parameter['description']} {choices}")
    return f"<tr><td><b>{parameter['name']}</b></td><td>{about}</td></tr>"


def _marked(text: str) -> str:
    return re.sub("`([^`]*)`", r"<code>\1</code>", escape(text))
