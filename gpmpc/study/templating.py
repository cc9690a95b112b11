"""The templates of the reports and of a new study file."""

import json
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

TEMPLATES = Environment(
    loader=PackageLoader("gpmpc.study"),
    autoescape=select_autoescape(),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.globals["versions"] = lambda: {name: version(name) for name in ("gpmpc", "casadi", "gpytorch", "numpy")}
# JSON's strings, numbers, booleans and lists are also TOML's.
TEMPLATES.filters["toml"] = lambda value: json.dumps(value, ensure_ascii=False)
TEMPLATES.filters["readable"] = lambda value: json.dumps(value, ensure_ascii=False, indent=2)
