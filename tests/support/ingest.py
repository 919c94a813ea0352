"""Ingest and upkeep, with shortcuts that do in one call what a server's threads do."""

from driftgate.ingest import pipeline, upkeep


class Ingest(pipeline.Ingest):
    def export(self, request, *, saved=False):
        """Measures and commits one request, and returns its receipt."""
        return self.commit([self.measure(request)], saved=saved)[0]


class Upkeep(upkeep.Upkeep):
    def run(self):
        """Folds, rolls up and expires everything that is due."""
        while self.step():
            pass
        self.expire()
