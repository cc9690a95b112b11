"""Learning dynamic models from logs. Nothing here is needed to load a model or to control with it."""
