"""The verdicts of all scopes at once."""

from dataclasses import replace


def standings(service):
    return {each.record.project: each.result for each in service.verdicts()}


def test_each_pinned_scope_gets_the_verdict_of_its_own_check(shop, service):
    for project in ("steady", "slower", "quiet", "canary"):
        shop.send(project=project)
        shop.pin(project)
    shop.send(project="never pinned")
    shop.send(project="steady")
    shop.send(project="slower", ms=200.0)
    for version in ("2", "1", "2"):
        shop.send(project="canary", version=version)

    results = standings(service)

    assert {project: result.verdict for project, result in results.items()} == {
        "steady": "pass",
        "slower": "drift",
        "quiet": "inconclusive",
        "canary": "pass",
    }
    # Only a check of its own looks at traces.
    checked = shop.check(project="slower").findings
    assert results["slower"].findings == [
        replace(each, examples=[], baseline_example=None) for each in checked
    ]
    assert results["canary"].window.service_versions == ["2"]
