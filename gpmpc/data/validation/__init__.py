"""Sensor validation: one step, written in CasADi, that fits, controllers and the supervisor all run.

A reading z is compared with its expectation ẑ: a model's prediction, or else the last believed reading. `jumps` gates
the innovation z − ẑ, and believes a jump once something bears it out. `repeats` asks whether a healthy sensor could
have given one value for so long. `step` joins the two, and learns each sensor's habits.

Every quantity is a column with a row for each signal, in physical units. NaN means unknown.
"""
