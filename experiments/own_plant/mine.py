def thermostat(readings, gain=3.0):
    return {"power": 50 + gain * (120 - readings["temp"])}
