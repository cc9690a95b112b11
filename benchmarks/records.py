"""Default fits on public records. Run: GPMPC_DATA=folder python benchmarks/records.py [tanks furnace heaters iron]"""

import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from identification import WARM_UP, compare

import gpmpc

IRON_ORE = {
    "outputs": ["% Silica Concentrate"],
    "inputs": [
        "Starch Flow",
        "Amina Flow",
        "Ore Pulp pH",
        "Ore Pulp Density",
        "Flotation Column 01 Air Flow",
        "Flotation Column 05 Level",
    ],
    "disturbances": ["% Silica Feed"],
}


def read(name):
    return gpmpc.read_table(Path(os.environ["GPMPC_DATA"]) / name)


def tanks():
    """Fitted on the estimation record. The test record's first 50 rows set the state, and the rest is a free run."""
    table = read("cascaded_tanks.csv")
    estimation, test = (table[[f"y{part}", f"u{part}"]].set_axis(["y", "u"], axis=1) for part in ("Est", "Val"))
    model = gpmpc.fit_dynamics(estimation, outputs=["y"], inputs=["u"])
    errors = model.forecast(test[:WARM_UP], test[WARM_UP:]).mean["y"] - test["y"][WARM_UP:]
    coverage = gpmpc.validate(model, test, start=WARM_UP).coverage.mean(axis=None)
    return {"kind": model.kind, "free-run RMSE": np.sqrt(np.mean(errors**2)), "coverage": coverage}


def splits(log, outputs, inputs):
    """The median over fits on the first 50, 60 and 70 % of the rows."""
    table = pd.DataFrame([compare(log, round(share * len(log)), outputs, inputs) for share in (0.5, 0.6, 0.7)])
    print(table.round(3).to_string(), file=sys.stderr)
    return {"kind": "/".join(table["kind"]), **table.drop(columns=["kind", "seconds"]).median()}


def furnace():
    log = read("gas_furnace.csv")
    return splits(log, ["CO2"], [name for name in log.columns if name != "CO2"])


def heaters():
    return splits(read("tclab_two_heaters.txt"), ["Temperature 1", "Temperature 2"], ["Heater 1", "Heater 2"])


def iron():
    """Fitted on the first 2,400 rows, and forecast from every later one."""
    log = read("iron_ore_flotation_hourly.csv")
    model = gpmpc.fit_dynamics(log[:2400], **IRON_ORE)
    print(model, file=sys.stderr)
    # The readings are scored as published, including those that a fit takes as faulty.
    validation = gpmpc.validate(replace(model, clean=False), log, start=2400)
    rmse = validation.rmse.iloc[:, 0]
    return {
        "kind": model.kind,
        "RMSE, 1 h": rmse[1],
        "RMSE, 6 h": rmse[6],
        "coverage": validation.coverage.mean(axis=None),
    }


if __name__ == "__main__":
    records = {function.__name__: function for function in (tanks, furnace, heaters, iron)}
    table = pd.DataFrame.from_dict({name: records[name]() for name in sys.argv[1:] or records}, orient="index")
    print(table.round(3).to_string(na_rep=""))
    print(f"Median coverage of the 90 % interval over 20 steps: {table['coverage'].median():.3f}")
