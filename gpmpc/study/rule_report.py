"""Writing checked rules, with their report."""

from pathlib import Path

from gpmpc.rules.checks import Checks
from gpmpc.study import rule_figures
from gpmpc.study.exports import write_csv
from gpmpc.study.folder import delivered
from gpmpc.study.templating import TEMPLATES
from gpmpc.style import embedded

MOST_DRAWN_RULES = 100


def save_checked(checks: Checks, folder: Path, name: str) -> Path | None:
    """Write `report.html`, `rules.json` and `rules.csv`. Returns where earlier files of those names have gone."""
    rules = checks.rules
    drawn = rules.tree if len(rules) <= MOST_DRAWN_RULES else None
    report = TEMPLATES.get_template("rules.html").render(
        name=name,
        rules=rules,
        checks=checks,
        tree_figure=drawn and embedded(rule_figures.tree_diagram(rules, drawn)),
        curves=embedded(rule_figures.score_curves(checks)),
        boxes={
            model: embedded(rule_figures.importance_boxes(checks.importance, model)) for model in ("forest", "tree")
        },
        view=embedded(rule_figures.principal_view(checks)),
    )
    with delivered(folder) as delivery:
        (delivery.draft / "report.html").write_text(report, encoding="utf-8")
        rules.save(delivery.draft / "rules.json")
        write_csv(rules.table().join(checks.stability).reset_index(), delivery.draft / "rules.csv")
    return delivery.earlier
