import pytest

import gpmpc
from gpmpc import Scenario, Steps
from gpmpc.study.trial import Trial

PLANT = gpmpc.load_plant("air-recovery")


def settled(controller, depth, frother=1.0, steps=300):
    scenario = Scenario({"depth": Steps(depth, {}), "frother": Steps(frother, {})}, noise_scale=0.0)
    return gpmpc.simulate(PLANT, controller, steps=steps, scenario=scenario).frame.iloc[-60:]


@pytest.mark.parametrize("frother", [0.9, 1.1])
@pytest.mark.parametrize(("depth", "peak"), [(6.0, 0.545), (10.0, 0.8), (14.0, 1.03)])
def test_gap_vanishes_at_the_peak_which_the_depth_moves_and_the_frother_does_not(depth, peak, frother):
    on, beside = (
        PLANT.scores["peak_gap"](settled(gpmpc.Fixed({"jg": jg}), depth, frother)) for jg in (peak, peak + 0.1)
    )
    assert on == pytest.approx(0, abs=0.01)
    assert beside > 0.2


@pytest.mark.parametrize(("depth", "peak"), [(8.0, 0.677), (12.0, 0.917)])
def test_extremum_seeking_finds_the_peak(depth, peak):
    seeker = gpmpc.ExtremumSeeking(
        output="air_recovery", input="jg", amplitude=0.02, period=8, gain=3e-4, bounds=(0.5, 1.2)
    )
    assert settled(seeker, depth, steps=800)["jg"].mean() == pytest.approx(peak, abs=0.03)


def test_gp_nmpc_follows_the_peak_from_a_log_whose_distilled_model_strays_from_its_basis():
    study = gpmpc.read_study("air-recovery")
    trial = Trial.prepare(study.model_copy(update={"excitation": study.excitation.model_copy(update={"seed": 606})}))
    settings = (study.controllers[name].within("frother-and-depth") for name in ("gp-nmpc", "fixed-air"))
    ours, fixed = (trial.run(own, "frother-and-depth", 0).metrics["peak_gap"] for own in settings)
    assert ours < fixed
