"""Controllers: the protocol, the NMPC with its solvers, and the baselines."""
