"""A small study, and a reader of reports."""

import time
from html.parser import HTMLParser

TIMINGS = ["step_ms_median", "step_ms_p99"]
SMALL = """
plant = "quadruple-tank"
scenarios = ["nominal", "inflow-step"]
steps = 30
seeds = 2
excitation.rows = 90
model = { outputs = ["h1", "h3"], inputs = ["v1", "v2"], lags = 1 }

[control]
objective = [{ track = "h1", target = 14.0 }, { move = "v1" }, { move = "v2" }]
constraints = [{ signal = "h1", upper = 13.0, risk = 0.05 }]
bounds = { v1 = [1.0, 5.0] }
"""


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(path.read_text(encoding="utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data
