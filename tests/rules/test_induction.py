import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import f1_score
from sklearn.tree import DecisionTreeClassifier
from systems import planted

import gpmpc
from gpmpc import Rules, extract_rules

AWKWARD = {"a": (1.7e9, 20.0), "b": (0.0, 1e-9), "c": (-0.0015, 1e-4)}


def awkward(log):
    return log.assign(**{name: offset + size * log[name] for name, (offset, size) in AWKWARD.items()})


@pytest.mark.parametrize("units", [awkward, pd.DataFrame], ids=["awkward", "plain"])
def test_rules_agree_with_the_tree_beside_every_threshold_also_once_saved(units, tmp_path):
    log = units(planted(3000, flips=0.1))
    rules = extract_rules(log, target="trip", max_splits=25)
    rules.save(tmp_path / "rules.json")
    loaded, probes = Rules.load(tmp_path / "rules.json"), []
    assert loaded == rules
    for rule in rules:
        inside = log[list("abc")][rules.match(log) == rule.name].iloc[0]
        for name, ends in rule.when.items():
            for end in filter(np.isfinite, ends):
                probes += [{**inside, name: at} for at in (np.nextafter(end, -np.inf), end, np.nextafter(end, np.inf))]
    probes = pd.DataFrame(probes)
    boxes = {node.number: node.box for node in rules.tree.nodes()}
    by_tree = [boxes[leaf] for leaf in rules.tree.apply(probes.to_numpy())]
    assert len(probes) > 200
    for own in rules, loaded:
        assert [own[name].when for name in own.match(probes)] == by_tree


def test_the_tree_parts_the_rows_as_scikit_learn_does_on_the_values():
    log = planted(2000, flips=0.1)
    rules = extract_rules(log, target="trip", cost=3, holdout=0)
    peer = DecisionTreeClassifier(max_leaf_nodes=11, min_samples_split=10, class_weight={0: 1, 1: 3}, random_state=0)
    peer.fit(values := log[list("abc")].to_numpy(), log["trip"])
    assert len(set(zip(rules.match(log), peer.apply(values), strict=True))) == len(rules) == 11
    assert_array_equal(rules.predict(log), peer.predict(values))


@pytest.mark.parametrize("seed", range(5))
def test_planted_rules_in_awkward_units_are_recovered(seed):
    rules, fresh = extract_rules(awkward(planted(3000, seed)), target="trip"), awkward(planted(20_000, seed + 100))
    assert (rules.predict(fresh) == fresh["trip"]).mean() > 0.99


def test_evidence_is_plain_counts_on_each_part():
    log = planted(3000, flips=0.05)
    rules = extract_rules(log, target="trip", cost=20)
    table = rules.table()
    assert list(table.columns[:5]) == ["rule", "outcome", "support", "accuracy", "splits"]
    for prefix, part in ("", log.iloc[:2400]), ("held_out_", log.iloc[2400:]):
        for rule in rules:
            rows = part.query(rule.condition.replace("≤", "<=").replace("AND", "and"))
            assert table.at[rule.name, f"{prefix}support"] == len(rows) / len(part)
            assert_allclose(table.at[rule.name, f"{prefix}accuracy"], (rows["trip"] == rule.outcome).mean())


def test_held_out_rows_do_not_shape_the_rules_and_are_the_latest():
    log = planted(1000).set_axis(pd.date_range("2024-01-01", periods=1000, freq="min"))
    spoilt = log.assign(trip=np.r_[log["trip"][:800], 1 - log["trip"][800:]])
    first, second = (extract_rules(each, target="trip") for each in (log, spoilt.iloc[::-1]))
    assert [(rule.when, rule.training) for rule in first] == [(rule.when, rule.training) for rule in second]
    assert extract_rules(spoilt, target="trip", shuffle=True).rules[0].when != first.rules[0].when


def test_the_budget_and_the_node_sizes_hold():
    log = planted(2000, flips=0.2)
    assert [len(extract_rules(log, target="trip", max_splits=splits)) for splits in (1, 4)] == [2, 5]
    assert extract_rules(log, target="trip", max_splits=100, min_leaf=60).table()["rows"].min() >= 60
    assert len(extract_rules(log, target="trip", min_parent=1600)) == 2


@pytest.mark.parametrize("cost", [1, 4, 19])
def test_a_rule_raises_an_alarm_where_that_is_the_cheaper(cost):
    rng = np.random.default_rng(0)
    log = pd.DataFrame({"x": (x := rng.random(20_000)), "y": rng.random(len(x)) < x})
    rules = extract_rules(log, target="y", cost=cost, min_leaf=300)
    assert all(rule.outcome == (rule.training.mean > 1 / (1 + cost)) for rule in rules)
    assert x[rules.predict(log)].min() == pytest.approx(1 / (1 + cost), abs=0.06)


def test_a_cost_matrix_decides_among_named_classes():
    rng = np.random.default_rng(0)
    x = rng.random(6000)
    mode = np.where(x < 0.5, "calm", rng.choice(["busy", "trip"], len(x), p=[0.8, 0.2]))
    log, probe = pd.DataFrame({"x": x, "mode": mode}), pd.DataFrame({"x": [0.2, 0.8]})
    plain = extract_rules(log, target="mode", max_splits=1)
    dear = extract_rules(log, target="mode", max_splits=1, cost=[[0, 1, 1], [1, 0, 1], [10, 10, 0]], event="trip")
    assert (plain.predict(probe).tolist(), dear.predict(probe).tolist()) == (["calm", "busy"], ["calm", "trip"])
    assert gpmpc.check_rules(plain, log).scores["held_out"]["rules"] == pytest.approx(
        f1_score(mode[4800:], plain.predict(log)[4800:], average="macro")
    )


@pytest.mark.parametrize(("offset", "size"), [(0, 1), (1e9, 1), (0, 1e-10)])
def test_regression_rules_give_means_and_standard_deviations_in_any_units(offset, size):
    log = planted(4000)
    log["y"] = offset + size * (2 * (log["a"] > 0.3) + np.random.default_rng(1).normal(0, 0.1, len(log)))
    table = extract_rules(log, target="y", inputs=["a", "b"], max_splits=1).table()
    assert_allclose((table["outcome"] - offset) / size, [2, 0], atol=0.02)
    assert_allclose(table["accuracy"] / size, 0.1, rtol=0.06)


def test_onset_rules_find_the_sign_that_comes_first():
    rng = np.random.default_rng(0)
    sign = rng.random(5000)
    event = pd.Series(sign > 0.97).shift(1, fill_value=False).rolling(3, min_periods=1).max()
    log = pd.DataFrame({"sign": sign, "effect": event + rng.normal(0, 0.1, len(sign)), "event": event})
    assert extract_rules(log, target="event", max_splits=1).signals == ["effect"]
    early = extract_rules(log, target="event", ahead=1, max_splits=1)
    assert early["R1"].when["sign"].above == pytest.approx(0.97, abs=0.002)
    assert early["R1"].held_out.accuracy > 0.95


def test_an_onset_is_not_looked_for_across_a_gap():
    log = pd.DataFrame({"event": [0, 0, 0, 1, 0, 0, 0, 1, 1, 0]}, [0.0, 1, 2, 3, 4, 5, 6, 50, 51, 52])
    labels = gpmpc.rules.target.Target("event", event=1, ahead=2).labels(log)
    assert_array_equal(labels.astype(float), [0, 1, 1, np.nan, 0, *[np.nan] * 5])


def test_a_missing_or_dead_reading_never_selects_a_rule():
    log = planted(1000)
    log.iloc[:5, 0], log.iloc[5:10, 0] = np.nan, -9999
    rules = extract_rules(log, target="trip")
    assert rules.table()[["rows", "held_out_rows"]].sum(axis=None) == 990
    for value in np.nan, np.inf, -9999:
        row = pd.DataFrame({"a": [value], "b": [-0.9], "c": [0.0]})
        with pytest.raises(ValueError, match="no usable value of 'a'"):
            rules.predict(row)
        assert rules.predict(row, fallback="unread").tolist() == ["unread"]


def test_rules_are_ranked_by_utility_or_by_a_function():
    rules = extract_rules(planted(2000, flips=0.05), target="trip")
    best = rules.ranked().iloc[0]
    usual = (planted(2000, flips=0.05)["trip"][:1600] == best["outcome"]).mean()
    assert best["utility"] == pytest.approx(best["support"] * (best["accuracy"] - usual) / (1 + best["splits"] / 10))
    assert rules.ranked(lambda table: -table["splits"])["splits"].is_monotonic_increasing


@pytest.mark.parametrize(
    ("change", "options", "words"),
    [
        ({"trip": 0}, {}, "one class"),
        ({"trip": "ok"}, {}, "one class"),
        ({"trip": np.arange(500) < 3}, {}, "Too few events"),
        ({"trip": np.arange(500) > 450}, {}, "0 are among those trained on"),
        ({}, {"target": "a", "above": 5}, "never happens"),
        ({}, {"target": "trp"}, "Did you mean 'trip'"),
        ({"b": np.nan}, {"inputs": ["a", "b"]}, "'b' is known in 0"),
        ({}, {"inputs": ["a", "trip"]}, "both the target and an input"),
        ({}, {"cost": -1}, "cost is -1"),
        ({}, {"cost": [[0, 1]]}, "2 rows of 2"),
        ({}, {"target": "a", "cost": 3}, "Regression has no classes"),
        ({}, {"event": 2}, "Unknown class"),
        ({}, {"max_splits": 0}, "max_splits"),
        ({}, {"holdout": 1}, "holdout"),
    ],
)
def test_mistakes_are_named(change, options, words):
    with pytest.raises(ValueError, match=words):
        extract_rules(planted(500).assign(**change), **{"target": "trip"} | options)


def test_a_sparse_column_or_a_stray_word_costs_no_other_rows():
    x = np.random.default_rng(0).random(500)
    log = pd.DataFrame({"x": x, "assay": np.where(np.arange(500) % 25, np.nan, x), "y": (x > 0.8).astype(int)})
    log = log.astype({"y": object})
    log.loc[3, "y"] = "Bad"
    rules = gpmpc.extract_rules(log, target="y", holdout=0)
    assert (rules.recipe.inputs, rules.classes, rules.table()["rows"].sum()) == (("x",), (0, 1), 499)


def test_a_misspelt_event_is_refused():
    with pytest.raises(ValueError, match="Did you mean 'Bypass'"):
        gpmpc.Rules([gpmpc.Rule("r", {"x": (0, None)}, "Bypas")], gpmpc.Target("state", event="Bypass"), "Normal")


def test_distilling_takes_no_gap_for_a_move_and_holds_what_never_moved():
    y = np.random.default_rng(0).choice([-1.0, 1.0], 400)
    times = np.arange(400.0) + 1000 * (np.arange(400) >= 200)
    log = pd.DataFrame({"y": y, "u": np.cumsum(0.1 * y) + 50 * (times > 500), "w": 2.0}, times)
    policy = gpmpc.distill(log, inputs=["u", "w"], signals=["y"], max_splits=1)
    assert sorted(rule.outcome for rule in policy.rules["u"]) == pytest.approx([-0.1, 0.1])
    assert policy.step({"y": 1.0}, applied={"u": 10.0}, limits={"u": (None, 10.05)}).inputs == {"u": 10.05, "w": 2.0}
