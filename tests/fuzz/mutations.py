"""Changes that keep a document well formed, and so reach past its parser."""

import json
import math

from opentelemetry.proto.trace.v1.trace_pb2 import Span

from driftgate.measure import conventions
from tests.support.clock import NOON
from tests.support.spans import key_values

INTEGERS = [0, 1, -1, 2, 5, 20, 10**6, 10**15 - 1, 2**31 - 1, 2**53, 2**63 - 1, -(2**63), NOON]
FLOATS = [0.0, -0.0, 0.5, -1.5, 5e-324, 1e-300, 1e-44, 1e-9, 9e14, -9e14, 1e39, 1e200, 1.7e308]
_TABLES = ("LABELS", "FLAGS", "PATHS", "NUMBERS", "TEXTS", "EVENTS")
KEYS = [key for name in _TABLES for keys in getattr(conventions, name).values() for key in keys]
KEYS += ["service.name", "service.namespace", "service.version", "deployment.environment"]
KEYS += ["app.score", "a", "b"]
_EVENTS = conventions.EVENTS["first_token_at"]
TEXTS = ["", " ", "\0", "\n", "é" * 300, "-.5", ".", "9" * 99, "/healthz", "judge", "own", "gpt-4o"]
TEXTS += ["ot=th:ffffffffffffff", "a=b, ot=rv:1;th:c ", "chat", "embeddings", "execute_tool"]
TEXTS += ["ot=th:" + "0" * 15, '{"id": "1', "response"]
TEXTS += ["9999-12-31T23:59:59-23:59", "0001-01-01T00:00:00+23:59", "9" * 30 + "d", "http://[", "²"]


def mutate_message(message, random):
    """Set, repeat or drop one field, somewhere inside."""
    holders = list(messages_in(message))
    spans = [each for each in holders if isinstance(each, Span)]
    if spans and random.random() < 0.6:
        _mutate_span(random.choice(spans), random)
        return
    holder = random.choice(holders)
    field = random.choice(holder.DESCRIPTOR.fields)
    value = getattr(holder, field.name)
    if field.is_repeated:
        if field.message_type and value:
            _repeat(value, random)
    elif field.message_type or random.random() < 0.1:
        holder.ClearField(field.name)
    elif isinstance(value, str):
        changed = mutate_json(value, random) or random.choice(TEXTS)
        setattr(holder, field.name, random.choice(KEYS) if field.name == "key" else changed)
    elif isinstance(value, bytes):
        setattr(holder, field.name, random.randbytes(random.choice([0, 8, 16, len(value)])))
    elif isinstance(value, float):
        setattr(holder, field.name, random.choice([*FLOATS, math.inf, math.nan]))
    else:
        number = random.choice([*INTEGERS, value + 1, value - 10 ** random.randrange(19)])
        try:
            setattr(holder, field.name, number)
        except ValueError:  # Too wide for this field.
            setattr(holder, field.name, number % 6)


def _mutate_span(span, random):
    """Where the conventions look."""
    value = random.choice(random.choice([INTEGERS, FLOATS, FLOATS, TEXTS, [True, False]]))
    match random.randrange(8):
        case 0:
            span.trace_state = f"a=b, ot=rv:1;th:{random.choice('08fg') * random.randrange(16)} "
        case 1:
            span.start_time_unix_nano = random.choice([1, span.end_time_unix_nano])
        case 2:
            span.events.add(
                name=random.choice(_EVENTS), time_unix_nano=abs(random.choice(INTEGERS))
            )
        case 3 | 4 if span.attributes:
            pair = random.choice(span.attributes)
            changed = mutate_json(pair.value.string_value, random) or value
            pair.CopyFrom(*key_values({pair.key: changed}))
        case _:
            span.attributes.extend(key_values({random.choice(KEYS): value}))


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.message_type:
            for each in value if field.is_repeated else [value]:
                yield from messages_in(each)


def _repeat(items, random):
    at = random.randrange(len(items))
    if random.random() < 0.4:
        del items[at]
        return
    items.append(items[at])
    if hasattr(items[-1], "span_id"):
        items[-1].span_id = random.randbytes(8)
    if hasattr(items[-1], "key"):
        items[-1].key = random.choice(KEYS)


def mutate_json(text, random):
    """The text with one value replaced or dropped, or None unless it is a JSON container."""
    try:
        document = json.loads(text)
        places = list(_places(document))
    except (ValueError, RecursionError):
        return None
    if not places:
        return None
    # By name first, or long arrays would take nearly every turn.
    name = random.choice(sorted({_name(key) for _, key in places}))
    holder, key = random.choice([place for place in places if _name(place[1]) == name])
    other, other_key = random.choice(places)
    odd = [None, True, [], {}, 10**400, "\ud83d", json.loads(json.dumps(other[other_key]))]
    alike = {int: INTEGERS, float: FLOATS, str: TEXTS}.get(type(holder[key]), odd)
    holder[key] = random.choice(random.choice([alike, alike, alike, odd, INTEGERS, FLOATS]))
    if random.random() < 0.1:
        del holder[key]
    return json.dumps(document, separators=(",", ":"))


def _name(key):
    return key if isinstance(key, str) else ""


def _places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])
