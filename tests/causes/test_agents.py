"""An agent's drift is divided among its models, its tools and its own code."""

from tests.causes.conftest import Work, served
from tests.support.calls import INPUT, OUTPUT


def chat(ms=400, tokens=(500, 200), model="gpt-4o"):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.request.model": model}
    attributes |= {INPUT: tokens[0], OUTPUT: tokens[1]}
    return Work(f"chat {model}", 1, [Work("POST", ms)], attributes=attributes)


def agent(*calls, tool_ms=100):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "search"}
    return served("POST /ask", 20, *calls, Work("tool", tool_ms, attributes=attributes))


def finding(result, metric):
    return next(each for each in result.findings if each.metric == metric)


def test_a_slower_provider_is_told_from_a_longer_answer(system):
    result = system.release(agent(chat()), agent(chat(900)))
    (cause,) = result.causes
    assert (cause.step, cause.model, cause.is_provider) == ("chat", "gpt-4o", True)
    assert "at the provider" in result.summary

    system.send(agent(chat(900, (500, 450))), version="3")
    (cause,) = system.check().causes
    assert (cause.model, cause.is_provider) == ("gpt-4o", False)


def test_time_is_divided_among_models_tools_and_other_code(system):
    system.send(agent(chat()), sigma=0)
    system.pin()
    system.send(agent(chat(), chat(), tool_ms=900), version="2", sigma=0)
    latency = finding(system.check(), "latency_p50_ms")
    assert [(c.kind, c.step) for c in latency.causes] == [
        ("tool", "tool search"),
        ("model", "chat"),
    ]
    assert latency.explanation[-1] == (
        "a request of 'POST /ask' spends 401 ms -> 802 ms in models, 100 ms -> 900 ms in tools "
        "and 20 ms in other code, and makes 1 -> 2 calls"
    )


def test_longer_calls_to_a_dear_model_are_not_blamed_on_price(system):
    cheap = chat(tokens=(6000, 100), model="gpt-4o-mini")
    result = system.release(agent(cheap, chat()), agent(cheap, chat(tokens=(1000, 400))))
    cost = finding(result, "cost_per_request_usd")
    assert cost.explanation[0].endswith("price per token unchanged")
    assert cost.explanation[1] == "'gpt-4o': tokens per call +100.0%, rates unchanged"
    assert [(cause.model, cause.unit) for cause in cost.causes] == [("gpt-4o", "usd")]
    assert "Cause: chat gpt-4o: +$0.00325 of the +$0.00325." in result.summary
