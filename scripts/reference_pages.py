"""Write docs/config.md and docs/specs.md from the schema and the files in configs/ and spaces/."""

import json
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from ml4ray.config import Ml4Config, presets
from ml4ray.config.section import Section
from ml4ray.config.specs import Parameter, Spec, load_spec, roster, spec_names

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Written by scripts/reference_pages.py. Change the source, then run it. -->"


def table(*rows: list[Any]) -> str:
    head, *body = [[str(cell).replace("|", "\\|") for cell in row] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, ["---"] * len(head), *body))


def code(value: Any) -> str:
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def key_rows(section: type[Section], prefix: str = "") -> list[list[str]]:
    rows = []
    for name, field in section.model_fields.items():
        kind = field.annotation
        if isinstance(kind, type) and issubclass(kind, Section):
            rows += key_rows(kind, f"{name}.")
            continue
        literal = next((k for k in (kind, *get_args(kind)) if get_origin(k) is Literal), None)
        several = literal and len(get_args(literal)) > 1
        choices = f" One of {', '.join(map(code, get_args(literal)))}." if several else ""
        rows.append([code(prefix + name), code(field.default), f"{field.description}{choices}"])
    return rows


def preset_row(name: str, summary: str) -> list[Any]:
    config = Ml4Config.preset(name)
    hpo, engine = config.hpo, config.engine
    trials = f"{hpo.num_trials} x {hpo.cv_folds}" if hpo.provider != "none" else "none"
    specs = ", ".join(spec.name for spec in roster(config))
    limit = f"{engine.time_limit / 3600:g} h" if engine.time_limit else "none"
    return [code(name), summary, specs, trials, engine.num_bag_folds or "none", limit]


def config_page() -> str:
    head = ["Preset", "What it does", "Specs", "Trials x folds", "Bag folds", "Time limit"]
    return f"""# Presets and config keys

{NOTICE}

A command starts from a preset, then applies `--config FILE`, then each `--set KEY=VALUE`, then
`--time-limit`. Values are YAML. With neither a preset nor a file, the preset is
`{presets.DEFAULT}`. A file starts from the defaults below, unless it names a `preset:` of its own.

## Presets

{table(head, *(preset_row(*item) for item in presets.summaries().items()))}

## Keys

{table(["Key", "Default", "Meaning"], *key_rows(Ml4Config))}
"""


def parameter_row(name: str, parameter: Parameter) -> list[str]:
    def domain(values: list[Any]) -> str:
        return (
            ", ".join(map(code, values)) if parameter.choices else f"{values[0]:g} to {values[1]:g}"
        )

    if parameter.domain:
        values = domain(parameter.domain) + ", log" * parameter.log
        values += f"; capped: {domain(parameter.capped)}" if parameter.capped else ""
    else:
        values = code(parameter.derive or parameter.value)
    only = [f"{choice} only if {code(when)}" for choice, when in parameter.only.items()]
    return [
        code(name),
        values,
        "; ".join([code(parameter.when)] * bool(parameter.when) + only),
        parameter.why,
    ]


def spec_section(spec: Spec) -> str:
    facts = [spec.summary, f"Tasks: {', '.join(spec.tasks)}."]
    facts += ["Not searched."] * (not spec.has_space) + [
        "Takes monotone constraints."
    ] * spec.monotone
    facts += ["Can train on [a GPU](gpus.md)."] * spec.cuda
    facts += [f"Needs the `{spec.extra}` extra."] * bool(spec.extra)
    facts += [f"Gets {spec.trial_multiplier:g} of the trials."] * (spec.trial_multiplier != 1)
    if screening := spec.screening:
        low, high = screening.ship_rate
        facts.append(
            f"Screens use {code(screening.cheap)}. Candidates use {code(screening.full)}, with a "
            f"rate of {code(screening.portfolio_rate)} in the portfolio, and {low} to {high} as "
            "finalists."
        )
    rows = [parameter_row(*item) for item in (spec.fixed | spec.parameters).items()]
    head = ["Parameter", "Values", "When", "Why"]
    return f"## {spec.name}\n\n{' '.join(facts)}\n\n{table(head, *rows)}\n"


def specs_page() -> str:
    intro = (
        "`GBM`, `XGB` and `CAT` are short for `GBM:gbdt`, `XGB:gbtree` and `CAT:symmetric`. "
        "To change a space, see [the search](search.md#your-own-spaces)."
    )
    sections = (spec_section(load_spec(name)) for name in spec_names())
    return "\n".join([f"# Specs and their spaces\n\n{NOTICE}\n\n{intro}\n", *sections])


PAGES = {"config.md": config_page, "specs.md": specs_page}

if __name__ == "__main__":
    for file, page in PAGES.items():
        (DOCS / file).write_text(page())
