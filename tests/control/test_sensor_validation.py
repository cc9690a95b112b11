"""True upsets are set against the same loop without validation, and faults against NaN in their place."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import gpmpc
from gpmpc import NMPC, PI, PID, Chance, Loop, Move, Sensor, Track, Verdict

NOISE, START, STEPS = 0.2, 60, 160
BOUNDS = {"gas": (0.0, 100.0)}
STEP = np.arange(STEPS)
AFTER = STEP >= START


def advance(temp, gas, feed, load=0.0):
    return temp + (180 + 1.5 * (gas - 40) - 2 * (feed - 20) + load - temp) / 12


@pytest.fixture(scope="module")
def model():
    """Of an oven whose log spans about 165 to 195 degrees."""
    rng, temps = np.random.default_rng(0), [180.0]
    gas = np.repeat(rng.uniform(28, 52, 40), 12)
    feed = 20 + np.repeat(rng.normal(0, 1, 60), 8)
    for values in zip(gas[:-1], feed[:-1], strict=True):
        temps.append(advance(temps[-1], *values))
    log = pd.DataFrame({"temp": temps + rng.normal(0, NOISE, 480), "gas": gas, "feed": feed})
    return gpmpc.fit_dynamics(log, outputs=["temp"], inputs=["gas"], disturbances=["feed"], kind="linear", order=1)


def nmpc(model, **options):
    objective = [Track("temp", 180.0), Move("gas")]
    return NMPC(model, objective=objective, constraints=[Chance("temp", upper=186.0)], bounds=BOUNDS, **options)


def pi(_=None, **options):
    gains = {"proportional": 2.0, "integral": 0.2, "feedforward": {"feed": 4 / 3}}
    return PI(output="temp", input="gas", target=180.0, bounds=BOUNDS["gas"], **gains, **options)


def pid(_=None, **options):
    return PID([Loop("temp", "gas", 180.0, gain=2.0, integral_time=10)], bounds=BOUNDS, **options)


def dead_band(width):
    shown = [np.inf]

    def read(value):
        shown[0] = value if abs(value - shown[0]) > width else shown[0]
        return shown[0]

    return read


INSTRUMENTS = {
    "fine": lambda: float,
    "one decimal": lambda: partial(round, ndigits=1),
    "whole degrees": lambda: round,
    "dead band": lambda: dead_band(0.8),
}


def run(controller, *, instrument="fine", load=0.0, feed=20.0, target=180.0, spoil=None, temp=180.0, steps=STEPS):
    """A row for each step. `spoil(step, readings)` stands between the sensors and the controller."""
    rng, read, rows = np.random.default_rng(1), INSTRUMENTS[instrument](), []
    load, feed, target = (np.broadcast_to(course, steps) for course in (load, feed, target))
    controller.reset({"gas": 40.0})
    for step in range(steps):
        noises = rng.normal(size=2)
        readings = {"temp": read(temp + NOISE * noises[0]), "feed": feed[step] * (1 + 0.002 * noises[1])}
        decision = controller.step(spoil(step, readings) if spoil else readings, targets={"temp": target[step]})
        rows.append([temp, temp - target[step], decision.inputs["gas"], decision.status, decision.verdicts])
        temp = advance(temp, decision.inputs["gas"], feed[step], load[step])
    return pd.DataFrame(rows, columns=["temp", "error", "gas", "status", "verdicts"])


def failing(signal, value, start=START):
    """From `start` on, the signal reads `value`, a function of the step, or with `None` its last true value."""
    last = {}

    def spoil(step, readings):
        if step < start:
            last.update(readings)
            return readings
        false = last[signal] if value is None else value
        return readings | {signal: false(step) if callable(false) else false}

    return spoil


def excursion(frame):
    return frame["error"].abs().max()


def ignored(frame):
    return frame["status"].str.contains("ignored")


@pytest.mark.parametrize("instrument", INSTRUMENTS)
@pytest.mark.parametrize("make", [nmpc, pi])
def test_healthy_run_raises_no_alarm(model, make, instrument):
    target = np.repeat([180, 184, 172, 172.4, 180, 180], 100)
    frame = run(make(model), instrument=instrument, target=target, temp=160.0, steps=600)
    assert not frame["verdicts"].any()


@pytest.mark.parametrize("instrument", ["fine", "whole degrees"])
@pytest.mark.parametrize(
    "load",
    [45 * AFTER, 400 * (STEP == START), np.minimum(1.6 ** (STEP - START), 200) * (STEP < START + 14)],
    ids=["step", "push", "runaway"],
)
@pytest.mark.parametrize("make", [nmpc, pi])
def test_true_upset_is_acted_on_within_two_steps(model, make, load, instrument):
    ours, unvalidated = (run(make(model, sensors=each), instrument=instrument, load=load) for each in (True, False))
    assert ignored(ours).sum() <= 1
    assert excursion(ours) < 1.2 * excursion(unvalidated)


@pytest.mark.parametrize("instrument", ["fine", "whole degrees"])
@pytest.mark.parametrize("false", [0.0, -9999.0, 1e12, 650.0, 165.0, np.sin], ids=str)
@pytest.mark.parametrize("make", [nmpc, pi, pid])
def test_dead_sensor_is_the_same_as_no_reading(model, make, false, instrument):
    if make is not nmpc and (false, instrument) == (165.0, "whole degrees"):
        false = 120.0  # Without a model or a noise to go by, only a larger jump stands out.
    options = {"instrument": instrument, "target": 180 - 4 * (STEP > 80)}
    dead, missing = (run(make(model), spoil=failing("temp", value), **options) for value in (false, np.nan))
    assert dead["status"][START:].str.contains("ignored a wild reading of temp").all()
    assert dead["gas"].equals(missing["gas"])


@pytest.mark.parametrize("false", [0.0, -9999.0, 888.8])
def test_sensor_that_is_dead_from_the_start(model, false):
    dead, missing = (run(nmpc(model), spoil=failing("temp", value, start=0), steps=40) for value in (false, np.nan))
    assert ignored(dead).all()
    assert dead["gas"].equals(missing["gas"])


@pytest.mark.parametrize("make", [nmpc, pi])
@pytest.mark.parametrize("temp", [0.5, 20.0, 2500.0])
def test_start_far_from_the_usual_level_is_believed(model, make, temp):
    frame = run(make(model), temp=temp, steps=30)
    assert not ignored(frame)[3:].any()


@pytest.mark.parametrize("instrument", INSTRUMENTS)
def test_stuck_sensor_is_found_and_its_readings_are_taken_back(model, instrument):
    options = {"instrument": instrument, "target": np.interp(STEP, [70, 100], [180, 172])}
    stuck, missing = (run(nmpc(model), spoil=failing("temp", value), **options) for value in (None, np.nan))
    assert stuck["status"][95:].str.contains("ignored a frozen reading of temp").all()
    assert stuck["temp"].iloc[-1] == pytest.approx(missing["temp"].iloc[-1], abs=0.5)


def test_pi_does_not_wind_up_on_a_stuck_sensor():
    frame = run(pi(), instrument="one decimal", spoil=failing("temp", None), target=180 + 3 * (STEP > 80))
    assert ignored(frame)[80:].all()
    assert abs(frame["gas"].iloc[-1] - 40) < 2


@pytest.mark.parametrize("instrument", ["fine", "whole degrees"])
@pytest.mark.parametrize("top", [190.0, 200.0])
@pytest.mark.parametrize("make", [nmpc, pi])
def test_reading_at_the_top_of_its_scale_means_at_least_that(model, make, top, instrument):
    def pinned(_, readings):
        return readings | {"temp": min(readings["temp"], top)}

    slow = {"rate_limits": {"gas": 0.5}} if make is nmpc else {"rate_limit": 0.5}
    frame = run(make(model, **slow), instrument=instrument, load=62 * (np.arange(250) > 30), spoil=pinned, steps=250)
    assert frame["temp"].max() > top + 5
    assert ignored(frame).sum() <= 1
    assert frame["temp"].iloc[-1] < 184


def test_jump_past_a_limit_to_the_end_of_the_scale_is_acted_on(model):
    frame = run(nmpc(model), spoil=failing("temp", 205.0))
    assert ignored(frame).sum() == 1
    assert frame["verdicts"].iloc[-1] == {"temp": Verdict.AT_TOP}
    assert frame["gas"].iloc[-1] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("make", [nmpc, pi])
def test_burst_to_the_top_of_the_scale_is_acted_on(model, make):
    def pinned(_, readings):
        return readings | {"temp": min(readings["temp"], 225.0)}

    frame = run(make(model), load=900 * (STEP == START) + 40 * AFTER, spoil=pinned)
    assert ignored(frame).sum() == 1
    assert abs(frame["error"].iloc[-1]) < 1


@pytest.mark.parametrize("instrument", ["fine", "whole degrees"])
@pytest.mark.parametrize("make", [nmpc, pi])
def test_plant_that_moved_far_while_unread_is_believed(model, make, instrument):
    def unread(step, readings):
        return readings | {"temp": np.nan} if START <= step < START + 70 else readings

    frame = run(make(model), instrument=instrument, load=-70.0 * AFTER, spoil=unread)
    assert not ignored(frame)[START + 71 :].any()
    assert frame["gas"].iloc[-1] > 70


def test_good_readings_of_a_flickering_sensor_are_used(model):
    def flickering(false):
        return lambda step, readings: readings | {"temp": false} if step >= START and step % 3 else readings

    dead, missing = (run(nmpc(model), load=50 * AFTER, spoil=flickering(each)) for each in (0.0, np.nan))
    assert excursion(dead) < 1.2 * excursion(missing)


def test_feed_that_moved_while_its_meter_was_out_is_believed(model):
    def unread(step, readings):
        return readings | {"feed": np.nan} if 20 <= step < 90 else readings

    frame = run(nmpc(model), feed=np.where(STEP < 30, 20.0, 28.0), spoil=unread)
    assert ignored(frame).sum() <= 1


@pytest.mark.parametrize("level", [0.0, 8.0])
def test_feed_that_truly_falls_is_believed_once_the_output_answers(model, level):
    frame = run(nmpc(model), feed=np.where(AFTER, level, 20.0))
    assert frame.index[frame["status"].str.contains("reading of feed")].tolist() == [START]
    assert abs(frame["error"].iloc[-1]) < 0.5


def test_pi_feeds_a_true_stop_forward_and_not_a_dead_meter():
    stopped = run(pi(), feed=20.0 * ~AFTER)
    assert not stopped["status"][START + 3 :].str.contains("reading of feed").any()
    assert run(pi(), spoil=failing("feed", 0.0))["gas"].equals(run(pi(), spoil=failing("feed", np.nan))["gas"])


@pytest.mark.parametrize("false", [0.0, 8.0, -9999.0])
def test_false_jump_of_the_feed_is_the_same_as_no_reading(model, false):
    dead, missing = (run(nmpc(model), spoil=failing("feed", value)) for value in (false, np.nan))
    assert ignored(dead)[START:].all()
    assert dead["gas"].equals(missing["gas"])


def test_plausible_jump_of_the_feed_is_taken_back_when_the_output_refutes_it(model):
    dead, missing = (run(nmpc(model), spoil=failing("feed", value)) for value in (15.0, np.nan))
    unvalidated = run(nmpc(model, sensors=False), spoil=failing("feed", 15.0))
    assert ignored(dead)[START + 4 :].all()
    assert excursion(dead) < 0.6 * excursion(unvalidated)
    assert dead["gas"].iloc[-1] == pytest.approx(missing["gas"].iloc[-1], abs=0.01)


def test_previewed_stop_is_believed_at_once(model):
    mpc, feed, temp = nmpc(model), 20.0 * ~AFTER, 180.0
    for step in range(START + 5):
        decision = mpc.step({"temp": temp, "feed": feed[step]}, preview={"feed": feed[step + 1 : step + 21]})
        assert not decision.verdicts
        temp = advance(temp, decision.inputs["gas"], feed[step])


def test_another_signal_bears_a_push_out_at_once():
    physics = gpmpc.Physics.from_equations(
        lambda v: {"x": v["x"] + 0.1 * v["speed"], "speed": v["speed"] + 0.1 * v["force"]},
        lambda v: {"x": v["x"], "speed": v["speed"]},
        states={"x": 0.0, "speed": 0.0},
        inputs={"force": 0.0},
        dt=0.1,
    )
    cart = gpmpc.PhysicsModel(physics, noise={"x": 0.005, "speed": 0.02})

    def after_a_jump(x):
        mpc, rng = NMPC(cart, objective=[Track("x", 0.0)], bounds={"force": (0, 0)}), np.random.default_rng(0)
        for _ in range(30):
            mpc.step({"x": rng.normal(0, 0.005), "speed": rng.normal(0, 0.02)})
        return mpc.step({"x": x, "speed": 2.0}).verdicts

    assert after_a_jump(x=0.1) == {}
    assert after_a_jump(x=0.0) == {"speed": Verdict.WILD}


@pytest.mark.parametrize("make", [nmpc, pi, pid])
def test_declarations_settle_what_the_readings_cannot(model, make):
    def verdict(reading):
        controller = make(model, sensors={"temp": Sensor(range=(100, 181), codes=[179.5])})
        return controller.step({"temp": reading, "feed": 20.0}).verdicts.get("temp")

    assert [verdict(each) for each in (180.0, 179.5, 181.0, 190.0)] == [
        None,
        Verdict.INVALID,
        Verdict.AT_TOP,
        Verdict.INVALID,
    ]


def test_fitted_model_keeps_its_declarations(tmp_path):
    log = gpmpc.excite(gpmpc.load_plant("quadruple-tank"), rows=200, seed=1)
    log.iloc[[50, 90], log.columns.get_loc("h1")] = 12.0
    roles, sensors = {"outputs": ["h1"], "inputs": ["v1", "v2"]}, {"h1": Sensor(codes=[12])}
    assert gpmpc.inspect_log(log, **roles, sensors=sensors).faults == {"h1: dead-sensor codes": 2}
    gpmpc.fit_dynamics(log, **roles, kind="linear", order=1, sensors=sensors).save(tmp_path / "tank.gpmpc")
    model = gpmpc.load(tmp_path / "tank.gpmpc")
    assert model.account.counts["h1: dead-sensor codes, taken as missing"] == 2
    assert NMPC(model, objective=[Track("h1", 12.0)]).step({"h1": 12.0}).verdicts == {"h1": Verdict.INVALID}


def test_study_declares_sensors_to_every_controller():
    settings = {
        "plant": "quadruple-tank",
        "steps": 10,
        "seeds": 1,
        "risks": [],
        "excitation": {"rows": 150},
        "model": {"kind": "arx"},
        "control": {"objective": [{"track": "h1", "target": 13.0}], "sensors": {"H1": {"range": [12.5, 40]}}},
        "controllers": {
            "nmpc": {"kind": "gp-nmpc"},
            "pi": {"kind": "pi", "output": "h1", "input": "v1", "target": 13.0, "integral": 0.1},
        },
    }
    results = gpmpc.run_study(gpmpc.Study(**settings))
    first = results.trajectories().groupby("controller").head(1)
    assert first["status"].str.contains("h1 is at the bottom of its scale").tolist() == [True, True]


def test_declared_resolution_keeps_a_resting_sensor_from_being_called_frozen(model):
    def in_tens(_, readings):
        return readings | {"temp": 10 * round(readings["temp"] / 10)}

    undeclared, declared = (
        run(nmpc(model, sensors=each), spoil=in_tens, target=183.0, steps=20)
        for each in (True, {"temp": Sensor(resolution=10)})
    )
    assert ignored(undeclared).any()
    assert not ignored(declared).any()


@pytest.mark.parametrize("make", [nmpc, pi, pid])
def test_validation_can_be_turned_off(model, make):
    frame = run(make(model, sensors=False), spoil=failing("temp", 0.0), steps=80)
    assert not frame["verdicts"].any()
    assert frame["gas"].iloc[-1] == pytest.approx(100)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda _: Sensor(range=(5, 0)), "in that order"),
        (lambda _: Sensor(codes=-9999), "codes"),
        (lambda _: Sensor(resolution=0), "positive"),
        (lambda model: nmpc(model, sensors={"tmp": Sensor()}), "Did you mean 'temp'"),
        (lambda model: nmpc(model, sensors={"temp": (0, 76)}), "Sensor"),
        (lambda _: pi(sensors={"tmp": Sensor()}), "Did you mean 'temp'"),
    ],
)
def test_mistaken_declaration_is_refused(model, build, message):
    with pytest.raises(gpmpc.SettingsError, match=message):
        build(model)


def supervised(controller, rule, **options):
    rules = gpmpc.Rules([gpmpc.Rule("danger", rule, 1)], target="trip")
    return gpmpc.Supervisor(controller, rules, gpmpc.Action(override={"gas": 0.0}), **options)


@pytest.mark.parametrize("false", [0.0, np.sin, 120.0, 160.0, 1e6], ids=str)
@pytest.mark.parametrize("make", [nmpc, pi])
def test_rule_stays_in_force_while_its_sensor_is_distrusted(model, make, false):
    frame = run(supervised(make(model), {"temp": (190, None)}), temp=200.0, load=80.0, spoil=failing("temp", false))
    assert (frame["gas"][START + 1 :] == 0).all()
    assert frame["status"][START:].str.count("reading of temp").eq(1).all()
    if make is nmpc:
        assert frame["gas"][START] == 0


@pytest.mark.parametrize("make", [nmpc, pi])
def test_rule_on_a_feed_that_truly_stops_comes_into_force(model, make):
    frame = run(supervised(make(model), {"feed": (None, 15)}), feed=20.0 * ~AFTER)
    assert (frame["gas"][START + 2 :] == 0).all()


@pytest.mark.parametrize("instrument", INSTRUMENTS)
def test_rule_stays_in_force_however_hot_the_plant_was(instrument):
    supervisor = supervised(gpmpc.Fixed({"gas": 40.0}), {"temp": (70, None)})
    read = INSTRUMENTS[instrument]()
    readings = [*map(read, np.random.default_rng(0).normal(110, 0.1, 30)), *[0.0] * 30]
    assert all(supervisor.step({"temp": value}).inputs["gas"] == 0 for value in readings)


@pytest.mark.parametrize(("rule", "usual", "tripped"), [((5, None), 0.1, 50.0), ((None, 55), 60.0, 0.0)])
def test_trip_by_an_order_of_magnitude_is_acted_on(rule, usual, tripped):
    supervisor = supervised(gpmpc.Fixed({"gas": 40.0}), {"x": rule})
    readings = np.repeat([usual, tripped], 30) * np.random.default_rng(0).normal(1, 0.01, 60)
    gas = [supervisor.step({"x": value}).inputs["gas"] for value in readings]
    assert gas[:30] + gas[31:] == [40] * 30 + [0] * 29


def test_rule_follows_a_switch_at_once():
    supervisor = supervised(gpmpc.Fixed({"gas": 40.0}), {"pump": (None, 0.5)}, dwell=1)
    pump = np.repeat([1.0, 0.0, 1.0], 20)
    assert [supervisor.step({"pump": value}).inputs["gas"] for value in pump] == list(40 * pump)
