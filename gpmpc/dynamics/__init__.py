"""Dynamic models in one state-space form, with their identification, estimator and forecast."""
