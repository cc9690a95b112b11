"""Plants, scenarios, excitation and the closed loop."""
