"""Writes python.md from the docstrings, and fields.md from the schemas: `python docs/reference.py`.

The docstrings are read without importing their modules, so Sionna need not be installed.
"""

import ast
import json
from pathlib import Path

from chanest.simulation.presets import DEFAULT_PRESET, DESCRIPTIONS, PRESETS
from service.model_uploads import ModelUpload
from service.uploads import Upload
from worker.registry import job_kinds

ROOT = Path(__file__).resolve().parents[1]
HEAD = """# Python reference

<!-- Written by docs/reference.py. Edit the docstrings, and run it again. -->
Nothing here needs a server, except `Client`. In the examples, `model` is a fit to the simulated site
`umi-4x16`, and `y` holds noisy observations of that site. [Fields](fields.md) lists the keywords that these
functions share with the server's jobs, and [Conventions](conventions.md) explains the axes and the terms.
"""
FIELDS_HEAD = """# Fields of uploads and jobs

<!-- Written by docs/reference.py. Edit the fields' descriptions in the code, and run it again. -->
A field has the same name everywhere:

| | An upload | A job |
|---|---|---|
| HTTP | a form field of `POST /v1/datasets` | in the JSON of `POST /v1/jobs`, beside `"kind"` |
| Command | `chanest upload FILE --some-field VALUE` | `chanest run KIND --set FIELD=VALUE` |
| Client | `client.upload(name, data, field=value)` | `client.run(kind, field=value)` |

`chanest.fit`, `simulate`, `sweep`, `extract_paths` and `track` take their job's fields as keywords, and take
arrays and models where the job names stored ones. The options of an estimate are in the
[Python reference](python.md#estimating). A default of – means that the field may be left out.
"""
JOB_ORDER = ("fit", "sweep", "study", "mismatch", "simulate", "path-channels", "extract-paths", "track")
TYPES = {"integer": "whole number", "string": "text", "boolean": "`true`, `false`", "object": "mapping"}
IN_FULL = {
    "Estimating": {
        "estimation/api.py": ["generic_model", "fit"],
        "model_file.py": ["load_model"],
        "estimation/model.py": [
            "Model",
            "Model.estimate",
            "Model.estimate_in_full",
            "Model.save",
            "Model.parameters",
            "Model.angular_spectra",
        ],
        "estimation/options.py": ["Estimate"],
        "dmrs.py": ["dmrs"],
    },
    "Sionna": {"sionna.py": ["ChannelEstimator", "Receiver", "fit"]},
    "Jobs without a server": {
        "simulation/api.py": ["simulate", "Simulation"],
        "simulation/from_paths.py": ["channels_from_paths"],
        "evaluation/api.py": ["sweep"],
        "evaluation/report.py": ["SweepReport"],
        "extraction/api.py": ["extract_paths", "Extraction"],
        "tracking/api.py": ["track"],
        "tracking/report.py": ["TrackReport"],
    },
}
PACKAGES = {"sionna.py": "chanest.sionna", "simulation/from_paths.py": "chanest.simulation.from_paths"}


def definitions(file):
    """The classes and functions of a module, and its classes' methods as Class.method."""
    found = {}
    for node in ast.parse((ROOT / "chanest" / file).read_text(encoding="utf-8")).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            found[node.name] = node
        if isinstance(node, ast.ClassDef):
            methods = (each for each in node.body if isinstance(each, ast.FunctionDef))
            found |= {f"{node.name}.{method.name}": method for method in methods}
    return found


def call(name, node):
    """As a user writes it, without types."""
    if isinstance(node, ast.ClassDef):
        return name
    for argument in ast.walk(node.args):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    return f"{name}({ast.unparse(node.args).removeprefix('self').removeprefix(', ')})"


def summary(node):
    return " ".join((ast.get_docstring(node) or "").split("\n\n")[0].split())


def python_reference():
    parts = [HEAD]
    for title, files in IN_FULL.items():
        parts.append(f"## {title}\n")
        for file, names in files.items():
            found, package = definitions(file), PACKAGES.get(file, "chanest")
            for name in names:
                heading = call(name if "." in name else f"{package}.{name}", found[name])
                parts.append(f"### `{heading}`\n\n```text\n{ast.get_docstring(found[name])}\n```\n")
    client = definitions("client/client.py")
    parts.append(f"## Client\n\n```text\n{ast.get_docstring(client['Client'])}\n```\n")
    methods = {name[7:]: node for name, node in client.items() if name.startswith("Client.")}
    rows = (
        f"| `{call(name, node)}` | {summary(node)} |\n" for name, node in methods.items() if name[0] != "_"
    )
    parts.append("| Method | |\n|---|---|\n" + "".join(rows))
    errors = definitions("errors.py") | definitions("client/errors.py")
    public = (ROOT / "chanest" / "__init__.py").read_text(encoding="utf-8")
    rows = (f"| `{name}` | {summary(node)} |\n" for name, node in errors.items() if f'"{name}"' in public)
    parts.append("| Exception | |\n|---|---|\n" + "".join(rows))
    return "\n".join(parts)


def number(value):
    return f"{value:,g}" if abs(value) >= 1e7 or value % 1 else f"{int(value):,}"


def bounds(schema):
    """Such as " from 1 to 500" or " > 0". The bound of a 64-bit seed is left out."""
    signs = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
    given = {sign: number(schema[key]) for key, sign in signs.items() if schema.get(key, 2**63) < 2**63}
    if given.keys() == {"≥", "≤"}:
        return f" from {given['≥']} to {given['≤']}"
    return " and".join(f" {sign} {value}" for sign, value in given.items())


def values(schema, plural=""):
    """What a field may hold, in words."""
    if "anyOf" in schema:
        return " or ".join(values(each) for each in schema["anyOf"] if each != {"type": "null"})
    if "$ref" in schema:
        return "the fields below"
    if "enum" in schema or "const" in schema:
        return ", ".join(f"`{each}`" for each in schema.get("enum") or [schema["const"]])
    if schema["type"] == "array":
        items = values(schema["items"], "s")
        return f"list{plural} of {'objects with ' * ('$ref' in schema['items'])}{items}"
    stored, _, kinds = schema.get("format", "").partition(":")
    if stored in ("dataset", "model"):
        return f"name{plural} of {'a ' * (not plural)}{kinds.replace(',', ' or ')} {stored}{plural}"
    if stored == "binary" or "contentMediaType" in schema:
        return "file"
    return TYPES.get(schema["type"], schema["type"]) + plural + bounds(schema)


def shown(value):
    if value in (None, "", [], ()):
        return "–"
    if isinstance(value, float):
        return f"`{value:.4g}`"
    return f"`{value if isinstance(value, str) else json.dumps(value).replace('.0', '')}`"


def field_rows(schema, definitions, defaults, prefix=""):
    """A row for each field. The fields of an object follow its own row, as `dmrs.ports`."""
    required = schema.get("required", ())
    for name, field in sorted(schema["properties"].items(), key=lambda item: item[0] not in required):
        if "const" in field:  # a job's kind
            continue
        default = "required" if name in required else shown(field.get("default", defaults.get(name)))
        yield f"`{prefix}{name}`", values(field), default, field["description"]
        for part in (field, field.get("items", {}), *field.get("anyOf", ())):
            if "$ref" in part:
                inner = definitions[part["$ref"].rpartition("/")[2]]
                yield from field_rows(inner, definitions, {}, f"{prefix}{name}{'[]' * ('items' in field)}.")


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(' '.join(cell.split()) for cell in line)} |\n" for line in lines)


def section(title, model, introduction="", defaults=None):
    schema = model.model_json_schema()
    rows = field_rows(schema, schema.get("$defs", {}), defaults or {})
    text = " ".join(filter(None, (schema.get("description"), introduction)))
    return f"## {title}\n\n{text}\n\n{table(('Field', 'Values', 'Default', 'Meaning'), rows)}"


def presets():
    usual = PRESETS[DEFAULT_PRESET].model_dump()
    rows = [
        (
            f"`{name}`",
            DESCRIPTIONS[name],
            ", ".join(
                f"`{field}={shown(value).strip('`')}`"
                for field, value in preset.model_dump().items()
                if value != usual[field]
            ),
        )
        for name, preset in PRESETS.items()
    ]
    return "## Presets\n\n" + table(("Preset", "Set-up", f"Where it differs from `{DEFAULT_PRESET}`"), rows)


def fields_reference():
    jobs = {kind: spec for kind, spec in job_kinds().items() if not spec.child_only}
    parts = [
        FIELDS_HEAD,
        section("Uploading a dataset", Upload, "[File formats](formats.md) explains these with examples."),
        section("Uploading a model", ModelUpload, "These are the form fields of `POST /v1/models`."),
    ]
    for kind in (*JOB_ORDER, *sorted(jobs.keys() - JOB_ORDER)):
        if kind == "simulate":
            introduction = f"The defaults below are those of the [preset](#presets) `{DEFAULT_PRESET}`."
            parts.append(section(kind, jobs[kind], introduction, PRESETS[DEFAULT_PRESET].model_dump()))
        else:
            parts.append(section(kind, jobs[kind]))
    return "\n".join([*parts, presets()])


PAGES = {"python.md": python_reference, "fields.md": fields_reference}

if __name__ == "__main__":
    for page, write in PAGES.items():
        (ROOT / "docs" / page).write_text(write(), encoding="utf-8")
