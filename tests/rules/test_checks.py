import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy.signal import lfilter
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import confusion_matrix, f1_score
from systems import planted

import gpmpc


def checked(log, repeats=8, **options):
    return gpmpc.check_rules(gpmpc.extract_rules(log, target="trip", **options), log, repeats=repeats)


def test_scores_and_confusion_match_scikit_learn():
    checks = checked(log := planted(2500, flips=0.05), cost=4)
    early, later = log.iloc[:2000], log.iloc[2000:]
    assert_array_equal(checks.confusion["rules"], confusion_matrix(later["trip"], checks.rules.predict(later)))
    assert checks.scores["held_out"]["rules"] == pytest.approx(f1_score(later["trip"], checks.rules.predict(later)))
    peer = RandomForestClassifier(50, random_state=0).fit(early[list("abc")], early["trip"])
    peer_score = f1_score(later["trip"], peer.predict_proba(later[list("abc")])[:, 1] > 1 / 5)
    assert checks.scores["held_out"]["forest"] == checks.by_trees[50] == pytest.approx(peer_score, abs=0.02)
    assert checks.by_splits["held_out"][10] == pytest.approx(checks.scores["held_out"]["rules"], abs=0.02)
    assert checks.by_splits["held_out"][1] < 0.7


def test_planted_inputs_beat_the_dummy_and_a_slow_bystander_does_not():
    rng = np.random.default_rng(0)
    log = pd.DataFrame(lfilter([0.3], [1, -0.95], rng.standard_normal((4000, 3)), axis=0), columns=["a", "b", "idle"])
    beats = checked(log.assign(trip=log.a - log.b + rng.normal(0, 0.3, len(log)) > 1.5)).beats_dummy
    assert beats.loc[["a", "b"]].all(axis=None)
    assert not beats.loc["idle"].groupby(level=0).all().any()


def test_a_planted_rule_is_stable_and_one_fitted_to_noise_is_not():
    checks = checked(planted(3000, flips=0.03), cost=1)
    (rows, alarms), stability = checks.rules.table()[["rows", "outcome"]].T.to_numpy(), checks.stability
    assert stability[rows * alarms > 100].min(axis=None) > 0.75
    assert stability["overlap"][rows < 30].mean() < 0.5


def test_rules_learned_from_noise_are_called_useless():
    assert "no better than an alarm that is always on" in checked(planted(3000, flips=0.5)).warnings[-1]
    assert not checked(planted(3000, flips=0.02)).warnings


def test_the_pebble_returns_give_the_bypass_away():
    log = gpmpc.excite(gpmpc.load_plant("grinding"), rows=4000, signal="operator")
    checks = gpmpc.check_rules(gpmpc.extract_rules(log, target="bypass", cost=20), log)
    assert list(checks.giveaways) == ["returns"]
    assert checks.warnings[0].startswith("returns alone gives the target away")


def test_the_principal_axes_are_those_of_the_correlations():
    log = planted(1000).assign(d=lambda log: 1e6 * (log.a + 0.1 * log.b))
    expected = np.linalg.eigvalsh(log[list("abcd")].corr())[::-1][:3]
    assert checked(log).components.var(ddof=0).to_numpy() == pytest.approx(expected)
