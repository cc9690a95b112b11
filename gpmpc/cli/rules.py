"""The commands that extract rules, and advise by them."""

from pathlib import Path
from typing import Annotated

import typer

from gpmpc.cli.shared import Log, Reader, conclude, given, reads_a_log, require_writable
from gpmpc.errors import SettingsError
from gpmpc.progress import progress_bar


@reads_a_log
def rules(
    reader: Reader,
    log: Log,
    target: Annotated[str | None, typer.Option(help="The column to predict.")] = None,
    inputs: Annotated[
        list[str] | None, typer.Option("--input", help="A signal that rules may test; repeatable. By default all.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The folder for rules.json and report.html.")] = Path("rules"),
    above: Annotated[float | None, typer.Option(help="The event is that the target lies above this.")] = None,
    below: Annotated[float | None, typer.Option(help="The event is that the target lies below this.")] = None,
    event: Annotated[str | None, typer.Option(help="The class to warn of.")] = None,
    ahead: Annotated[int, typer.Option(help="Predict that the event begins within this many rows.")] = 0,
    cost: Annotated[
        float | None, typer.Option(help="Of a missed event, in false alarms. By default its rarity.")
    ] = None,
    kind: Annotated[str | None, typer.Option(help="classification or regression.")] = None,
    max_splits: Annotated[int, typer.Option(help="The budget of splits.")] = 10,
    min_parent: Annotated[int, typer.Option(help="The fewest rows that may be split.")] = 10,
    min_leaf: Annotated[int, typer.Option(help="The fewest rows that a rule may cover.")] = 1,
    holdout: Annotated[float, typer.Option(help="The last share of the rows, kept to judge the rules.")] = 0.2,
    shuffle: Annotated[bool, typer.Option("--shuffle", help="Hold out rows at random, not the last ones.")] = False,
    repeats: Annotated[int, typer.Option(help="For the importances and the resamples.")] = 30,
    seed: Annotated[int, typer.Option(help="Settles ties, the shuffle and the repeats.")] = 0,
) -> None:
    """Extract if-then rules from a log, and write them with a report of the tree and its checks."""
    from gpmpc.rules.checks import check_rules
    from gpmpc.rules.induction import extract_rules
    from gpmpc.study.rule_report import save_checked

    table = reader.read(log)
    if target is None:
        raise SettingsError(f"Name the --target, from {', '.join(map(repr, table.columns))}.")
    require_writable(out)
    options = given(inputs=inputs, above=above, below=below, event=event, ahead=ahead, cost=cost, kind=kind, seed=seed)
    options |= given(max_splits=max_splits, min_parent=min_parent, min_leaf=min_leaf, holdout=holdout, shuffle=shuffle)
    checks = check_rules(extract_rules(table, target=target, **options), table, repeats=repeats)
    with progress_bar(lines=True) as show:
        show("Checking the rules", 0, 0)
        earlier = save_checked(checks, out, log.name)
    conclude(f"{checks.rules}\n\n{checks}", out, "rules.json and rules.csv", earlier)


@reads_a_log
def advise(
    reader: Reader,
    rules: Annotated[Path, typer.Argument(help="A rules.json.")],
    log: Log,
    adjust: Annotated[
        list[str] | None, typer.Option(help="A signal that the operator can set; repeatable. By default all.")
    ] = None,
    last: Annotated[int | None, typer.Option(min=1, help="Look only at this many of the latest rows.")] = None,
    every: Annotated[bool, typer.Option("--all", help="Print the rows without an alarm too.")] = False,
) -> None:
    """Print the alarms in a log's rows, each with the smallest change that reaches a safer rule."""
    from gpmpc.rules.advice import advise_rows
    from gpmpc.rules.ruleset import Rules

    found, table = Rules.load(rules), reader.read(log)
    advice = advise_rows(found, table.iloc[-last:] if last else table, adjustable=adjust)
    for time, each in advice.items():
        if every or each.alarm or each.missing:
            typer.echo(f"{time}  {each}")
    alarms, unread = (sum(bool(getattr(each, part)) for each in advice) for part in ("alarm", "missing"))
    typer.echo(f"{alarms} of {len(advice)} rows warn of {found.target}." + f" {unread} lack a reading." * bool(unread))
    if alarms and not adjust:
        typer.echo("Every signal was taken as adjustable. Name those that are with --adjust.")
