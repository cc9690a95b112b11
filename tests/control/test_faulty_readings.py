import numpy as np
import pytest
from systems import heater

import gpmpc

OBJECTIVE = [gpmpc.Track("y", 0.5, weight=1.0), gpmpc.Move("u", weight=0.1)]
FAULTS = [np.nan, np.inf, -9999.0, 0.0, 1e12]


def run_with(plant, mpc, spoil, steps=300):
    """The true outputs, and the statuses, when `spoil(step, readings)` stands between the sensors and `mpc`."""
    statuses = []

    def policy(readings):
        decision = mpc.step(spoil(len(statuses), dict(readings)))
        statuses.append(decision.status)
        return decision.inputs

    mpc.reset(dict(plant.physics.inputs))
    return gpmpc.simulate(plant, policy, steps=steps, seed=0).log, statuses


@pytest.mark.parametrize("outage", [*FAULTS, "frozen"])
def test_faults_and_an_outage_leave_the_loop_where_it_was(cell, cell_model, outage):
    rng, names = np.random.default_rng(1), ["grade", "recovery", "feed"]
    before = {}

    def spoil(step, readings):
        if 150 <= step < 180:
            return readings | {"grade": before["grade"] if outage == "frozen" else outage}
        before.update(readings)
        return readings | {name: rng.choice(FAULTS) for name in names if step != 149 and rng.random() < 0.05}

    objective = [gpmpc.Track("grade", 20.5), gpmpc.Track("depth", 10.0), gpmpc.Move("jg"), gpmpc.Move("depth")]
    mpc = gpmpc.NMPC(cell_model, objective=objective)
    (sound, quiet), (spoilt, told) = (run_with(cell, mpc, how) for how in (lambda _, readings: readings, spoil))
    assert not any("ignored" in status for status in quiet)
    assert all("reading of grade" in status for status in told[155:180])
    assert mpc.failed_steps == 0
    assert (spoilt["grade"] - sound["grade"]).std() < 2 * cell.noise["grade"]


@pytest.mark.parametrize("outage", FAULTS)
def test_outage_of_a_disturbance_that_never_moves_is_not_believed(cell, cell_model, outage):
    def spoil(step, readings):
        return readings | {"feed": outage if 20 <= step < 50 else 10.0}

    mpc = gpmpc.NMPC(cell_model, objective=[gpmpc.Track("grade", 20.5), gpmpc.Move("jg"), gpmpc.Move("depth")])
    (sound, _), (spoilt, _) = (run_with(cell, mpc, how, 60) for how in (lambda _, now: now | {"feed": 10.0}, spoil))
    assert spoilt.equals(sound)


def test_true_step_is_believed_from_its_second_reading(heater_model):
    def shifted(step, readings):
        return {"y": readings["y"] - 0.4 * (step >= 100)}

    log, statuses = run_with(heater(), gpmpc.NMPC(heater_model, objective=OBJECTIVE), shifted)
    assert [step for step, status in enumerate(statuses) if "ignored" in status] == [100]
    assert log["y"].iloc[-50:].mean() == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(
    ("noise", "read"), [(0.0, float), (0.003, lambda value: round(value, 2))], ids=["noise-free", "coarse"]
)
def test_sensor_that_rests_for_good_reason_is_not_frozen(heater_model, noise, read):
    mpc = gpmpc.NMPC(heater_model, objective=OBJECTIVE)
    _, statuses = run_with(heater(noise=noise), mpc, lambda _, readings: {"y": read(readings["y"])}, steps=800)
    assert not any("ignored" in status for status in statuses)


def test_repeats_of_a_held_assay_are_no_readings(heater_log):
    log = heater_log.assign(y=heater_log["y"].where(heater_log.index % 5 == 0).ffill())
    model, assay = gpmpc.fit_dynamics(log, outputs=["y"], inputs=["u"], order=2, gps="inputs"), {}

    def held(step, readings):
        assay.update(readings if step % 5 == 0 else {})
        return assay

    def absent(step, readings):
        return readings if step % 5 == 0 else {"y": np.nan}

    (with_repeats, _), (without, _) = (
        run_with(heater(), gpmpc.NMPC(model, objective=OBJECTIVE), how) for how in (held, absent)
    )
    assert with_repeats.equals(without)
