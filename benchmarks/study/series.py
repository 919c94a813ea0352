"""The traffic that the study draws from: public recordings, and made-up hard cases."""

import csv
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

RECORDINGS = Path(__file__).resolve().parents[3] / "shared" / "data" / "series"
_FILES = {
    "Azure LLM tokens": "azure_llm_conv.csv",
    "Nezha shop": "nezha_online_boutique.csv",
    "vLLM": "vllm_llama3_70b_short.csv",
    "LLMPerf": "llmperf_providers.csv",
}
_MEASURES = {
    "duration_ms": "latency",
    "ttft_ms": "llm_ttft",
    "input_tokens": "input_tokens",
    "output_tokens": "output_tokens",
    "error": "failed",
}
_MOST_CALLS = 12


@dataclass(frozen=True)
class Series:
    name: str
    draw: Callable
    """From a generator and a count, to requests as `figures_of` takes them."""
    error_rate: float = 0
    """Of a series that has nothing but errors."""


def all_series():
    recorded = {name: RECORDINGS / file for name, file in _FILES.items()}
    return [
        *(Series(name, partial(_replayed, at)) for name, at in recorded.items() if at.exists()),
        Series("Skewed latency", _skewed),
        Series("Bimodal, gap at p50", partial(_bimodal, 0.5)),
        Series("Bimodal, gap at p95", partial(_bimodal, 0.05)),
        Series("Looping agent's cost", _agent),
        Series("Agent in 1 request of 5", partial(_among_others, 5)),
        Series("One call a request, by chance", _one_on_average),
        *(
            Series(f"Errors {rate * 100:g}%", partial(_errors, rate), error_rate=rate)
            for rate in (0.0005, 0.005, 0.02, 0.1)
        ),
    ]


@cache
def _recording(path):
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file))
    requests = {
        measure: np.array([float(row[column] or "nan") for row in rows])
        for column, measure in _MEASURES.items()
        if column in rows[0]
    }
    if "failed" in requests:
        for measure in requests.keys() - {"failed"}:
            requests[measure][requests["failed"] == 1] = np.nan
    if "latency" in requests:
        _, requests["operation"] = np.unique([r["operation"] for r in rows], return_inverse=True)
    return len(rows), requests


def _replayed(path, random, count):
    size, requests = _recording(path)
    chosen = random.integers(size, size=count)
    return {measure: values[chosen] for measure, values in requests.items()}


def _skewed(random, count):
    return {"latency": random.lognormal(5, 1, count)}


def _bimodal(slow_share, random, count):
    modes = np.where(random.random(count) < slow_share, 1000, 100)
    return {"latency": modes * random.lognormal(0, 0.2, count)}


def _agent(random, count):
    """Three calls a request on average, which are dear or cheap together."""
    cost = random.lognormal(-6, 0.6, (count, 1)) * random.lognormal(0, 0.4, (count, _MOST_CALLS))
    made = np.arange(_MOST_CALLS) < random.geometric(1 / 3, (count, 1))
    return {"cost": np.where(made, cost, np.nan)}


def _among_others(one_in, random, count):
    """About `count` requests of an agent, among others that call no model."""
    cost = _agent(random, count * one_in)["cost"]
    cost[random.random(len(cost)) >= 1 / one_in] = np.nan
    return {"cost": cost}


def _one_on_average(random, count):
    """A third of the requests are an agent's, so the counts suggest a call in each."""
    cost = _agent(random, count)["cost"]
    cost[random.random(count) >= 1 / 3] = np.nan
    return {"cost": cost}


def _errors(rate, random, count, scale=1.0):
    return {"failed": (random.random(count) < rate * scale).astype(float)}
