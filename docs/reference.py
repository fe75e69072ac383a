"""Writes python.md from the docstrings: `python docs/reference.py`. It imports none of them."""

import ast
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
HEAD = """# Python reference

<!-- Written by docs/reference.py. Edit the docstrings, and run it again. -->
Nothing here needs a server, except `Client`. The examples take `h` as channels, `y` as observations
of them, and `model` as their fit.
"""
IN_FULL = {
    "Estimating": {
        "estimation/api.py": ["fit"],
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
        "evaluation/api.py": ["sweep"],
        "evaluation/report.py": ["SweepReport"],
        "extraction/api.py": ["extract_paths", "Extraction"],
        "tracking/api.py": ["track"],
        "tracking/report.py": ["TrackReport"],
    },
}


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


def reference():
    parts = [HEAD]
    for title, files in IN_FULL.items():
        parts.append(f"## {title}\n")
        for file, names in files.items():
            found, package = definitions(file), "chanest.sionna" if file == "sionna.py" else "chanest"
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


if __name__ == "__main__":
    (ROOT / "docs" / "python.md").write_text(reference(), encoding="utf-8")
