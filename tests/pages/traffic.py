"""Projects in each state that a page can show, sent on the fake clock."""

import random

from driftgate.clock import HOUR, MINUTE, SECOND
from driftgate.documents.cases import Suite
from driftgate.documents.requests import Selection, SnapshotOptions
from tests.support.calls import FIRST_TOKEN, call
from tests.support.spans import request, span

CASES = {
    "refunds/partial": {"pass": True, "score": 0.92},
    "refunds/abroad": {"pass": False, "score": 0.4},
    "greeting": {"pass": True},
}


class Sender:
    def __init__(self, clock, ingest, service):
        self.clock, self.ingest, self.service = clock, ingest, service
        self.random = random.Random(5)

    def send(self, project, version, *, hours=1, count=60, spans=None, environment=None, **shape):
        """`count` requests in each of the coming hours."""
        for _ in range(hours):
            self.clock.advance(HOUR)
            self.now(project, version, count, spans=spans, environment=environment, **shape)

    def now(self, project, version, count=60, *, spans=None, environment=None, **shape):
        make, scope = (self.agent, "app") if spans is None else (spans, "pipecat")
        ends = [self.clock.now() - self.random.randrange(20 * SECOND) for _ in range(count)]
        batch = [each for end in ends for each in make(end, **shape)]
        self.ingest.export(request(batch, project, version, environment, scope=scope))

    def pin(self, project, cases=None, *, pause=MINUTE, **selectors):
        options = SnapshotOptions(cases=cases, force=True)
        pinned = self.service.snapshot(Selection(project=project, **selectors), options)
        self.clock.advance(pause)
        return pinned.baseline

    def pin_cases(self, project, cases=CASES):
        self.service.import_baseline(Suite(cases=cases), project, None, rebind=False, force=False)

    def agent(self, end, slower=1.0, prompt=1200, name=None, model="gpt-4o-mini"):
        first_token, writing = self._about(380) * slower, self._about(900)
        name = name or self.random.choice(["POST /chat", "POST /chat", "POST /summarise"])
        run = span(end, first_token + writing + self._about(90), name, failed=self._fails())
        tokens = round(self._about(prompt)), round(self._about(150))
        inside = {"trace_id": run.trace_id, "parent_span_id": run.span_id}
        timing = {FIRST_TOKEN: first_token / 1000}
        return run, call(end, tokens, model, timing, ms=first_token + writing, **inside)

    def voice(self, end, slower=1.0):
        waits = {"stt": self._about(0.15), "tts": self._about(0.2) * slower}
        speed = {"turn.user_bot_latency_seconds": sum(waits.values()) + self._about(0.4)}
        turn = span(end, 6000, "turn", attributes=speed)
        inside = {"trace_id": turn.trace_id, "parent_span_id": turn.span_id}
        return turn, *(
            span(end, 900, kind, attributes=_speech(kind, wait), **inside)
            for kind, wait in waits.items()
        )

    def _about(self, usual):
        return usual * self.random.lognormvariate(0, 0.2)

    def _fails(self):
        return self.random.random() < 0.005


def _speech(kind, wait):
    model = {"stt": "nova-3", "tts": "sonic-2"}[kind]
    return {"gen_ai.operation.name": kind, "gen_ai.request.model": model, "metrics.ttfb": wait}
