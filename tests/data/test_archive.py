import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from systems import free_run_error, heater, heater_physics

import gpmpc
from gpmpc.errors import ArchiveError

STORED = Path(__file__).parent / "stored"


def rewritten(path, change):
    with zipfile.ZipFile(STORED / "lagged-1.gpmpc") as source, zipfile.ZipFile(path, "w") as copy:
        members = {name: source.read(name) for name in source.namelist()}
        manifest = json.loads(members["manifest.json"])
        change(manifest, members)
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            copy.writestr(name, content)
    return path


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_files_of_format_1_still_give_their_systems_values():
    # They were fitted on y = 2 a − b, and on y[k+1] = 0.8 y[k] + 0.5 u[k] − 0.3 d[k].
    gp = gpmpc.load(STORED / "gp-1.gpmpc")
    assert gp.predict(pd.DataFrame({"a": [0.5], "b": [-0.2]}))["mean"][0] == pytest.approx(1.2, abs=0.01)
    past, future = pd.DataFrame({"y": [1.0], "u": 0.4, "d": 0.0}), pd.DataFrame({"u": [0.0, 0.0, 0.0], "d": 1.0})
    assert_allclose(gpmpc.load(STORED / "lagged-1.gpmpc").forecast(past, future).mean["y"], [1, 0.5, 0.1], atol=0.02)


@pytest.mark.parametrize("name", ["state-space-1.gpmpc", "hybrid-1.gpmpc"])
def test_files_of_format_1_still_follow_the_heater(name):
    model = gpmpc.load(STORED / name, physics=heater_physics())
    assert free_run_error(model, gpmpc.excite(heater(), rows=200, seed=9)) < 0.015


def test_every_truncation_and_flipped_byte_is_refused_or_harmless(tmp_path):
    whole, path = (STORED / "gp-1.gpmpc").read_bytes(), tmp_path / "model.gpmpc"
    point = pd.DataFrame({"a": [0.5], "b": [-0.2]})
    expected = gpmpc.load(STORED / "gp-1.gpmpc").predict(point)
    for place in range(0, len(whole), 13):
        path.write_bytes(whole[:place])
        with pytest.raises(ArchiveError, match="damaged"):
            gpmpc.load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert gpmpc.load(path).predict(point).equals(expected)
        except ArchiveError:
            continue


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest, _: manifest.update(version=99), "format 99.*Upgrade"),
        (lambda manifest, _: manifest.update(version=99, content={"$array": "elsewhere"}), "damaged|Upgrade"),
        (lambda manifest, _: manifest["content"]["taps"][0].pop(), "damaged"),
        (lambda manifest, _: manifest["content"].update(dt=-1), "do not match"),
        (lambda manifest, _: manifest["content"].pop("dt"), "damaged"),
        (lambda _, members: members.update({"0.npy": npy(np.array([np.nan]))}), "not finite"),
        (lambda _, members: members.update({"0.npy": npy(np.zeros(5))}), "damaged"),
        (lambda _, members: members.update({"0.npy": npy(np.array([print], dtype=object))}), "allow_pickle"),
    ],
)
def test_foreign_content_is_refused(tmp_path, change, message):
    with pytest.raises(ArchiveError, match=message):
        gpmpc.load(rewritten(tmp_path / "model.gpmpc", change))


def test_missing_file_is_named(tmp_path):
    with pytest.raises(ArchiveError, match=r"absent\.gpmpc: No such file"):
        gpmpc.load(tmp_path / "absent.gpmpc")


@pytest.mark.parametrize("cause", [OSError, KeyboardInterrupt])
def test_failed_save_leaves_the_earlier_file_whole(tmp_path, monkeypatch, cause):
    def interrupt(_):
        raise cause

    gp, path = gpmpc.load(STORED / "gp-1.gpmpc"), tmp_path / "model.gpmpc"
    path.write_text("earlier")
    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(cause):
        gp.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
