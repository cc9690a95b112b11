import json

import pandas as pd
import pytest
from systems import planted

from gpmpc import Rules, extract_rules


@pytest.fixture
def saved(tmp_path):
    extract_rules(planted(2000), target="trip").save(tmp_path / "rules.json")
    return tmp_path / "rules.json"


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def test_an_edited_rule_acts_at_once_and_loses_its_counts_until_they_are_redone(saved):
    before = Rules.load(saved)
    edit(saved, lambda file: file["rules"][0].update(when={"c": {"above": 0.5}}))
    rules, log = Rules.load(saved), planted(2000)
    assert rules.predict(pd.DataFrame({"a": [-0.9], "b": [0.9], "c": [0.6]})).item() == 1
    assert rules.table()["support"].isna().tolist() == [True] + [False] * (len(before) - 1)
    assert rules.recounted(log)["R1"].training.support == (log["c"][:1600] > 0.5).mean()


def test_a_rule_added_last_is_not_hidden_and_deleted_ones_leave_the_usual_outcome(saved):
    edit(saved, lambda file: file["rules"].append({"name": "mine", "when": {"a": {"at_most": -0.9}}, "then": 1}))
    row = pd.DataFrame({"a": [-0.95, 0.0], "b": 0.0, "c": 0.0})
    assert Rules.load(saved).predict(row).tolist() == [1, 0]
    edit(saved, lambda file: file.update(rules=file["rules"][-1:]))
    assert Rules.load(saved).predict(row).tolist() == [1, 0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    rules = extract_rules(planted(500).rename(columns={"a": "T [°C] {x}", "b": 'a "b"'}), target="trip")
    rules.save(path := tmp_path / "rules.json")
    path.write_text(path.read_text(encoding="utf-8"), encoding=encoding, newline="\r\n")
    assert Rules.load(path) == rules


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rule: rule.update(when={"a": {"abve": 1}}), r"rules\[1\].when.a: .* Did you mean 'above'"),
        (lambda rule: rule.update(when={"a": {"above": "1,5"}}), r"when.a.above: .* number"),
        (lambda rule: rule.update(when={"a": {"above": float("nan")}}), "finite"),
        (lambda rule: rule.update(when={"a": {"above": 2, "at_most": 1}}), "R1 can never hold"),
        (lambda rule: rule.update(when={"a": {}}), "without a threshold"),
        (lambda rule: rule.pop("then"), "then: This is missing"),
        (lambda rule: rule.update(then="1"), "R1 has the outcome '1'"),
        (lambda rule: rule.update(name="R2"), "Two rules are named R2"),
    ],
)
def test_a_malformed_rule_is_named(saved, change, words):
    edit(saved, lambda file: change(file["rules"][0]))
    with pytest.raises(ValueError, match=words):
        Rules.load(saved)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"version": 1', '"version": 2', "Upgrade"),
        ('"format": "gpmpc rules",', "", "lacks"),
        ('"then": 1', '"then": 1,', "not JSON.*line"),
        ('"when": {', '"when": { "q": {"above": 1}, "q": {"at_most": 2},', "'q' stands twice"),
    ],
)
def test_a_malformed_file_is_named(saved, old, new, words):
    saved.write_text(saved.read_text().replace(old, new, 1))
    with pytest.raises(ValueError, match=words):
        Rules.load(saved)
