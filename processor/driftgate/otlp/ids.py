"""Finds the ids in a name: numbers, UUIDs, hexadecimal strings and long random tokens.

A name is read as pieces, which are runs of letters and digits. Pieces that are joined by `-`, `_`
or `.` make a word. docs/spans.md has the rules, with examples.
"""

import numpy as np

from driftgate.kernels.compiling import Array, inlined, kernel
from driftgate.kernels.hashing import byte, hash_bytes

_DIGIT, _HEX_LETTER, _OTHER_LETTER, _JOINER = 1, 2, 4, 8
_IN_PIECE = _DIGIT | _HEX_LETTER | _OTHER_LETTER
_CLASSES = np.zeros(256, np.uint8)
_CLASSES[list(b"0123456789")] = _DIGIT
_CLASSES[list(b"abcdefABCDEF")] = _HEX_LETTER
_CLASSES[[*b"ghijklmnopqrstuvwxyzGHIJKLMNOPQRSTUVWXYZ", *range(128, 256)]] = _OTHER_LETTER
_CLASSES[list(b"-_.")] = _JOINER

_DASH, _POINT = b"-."
_LOWER_CASE = 0x20
_UUID_LENGTH, _UUID_DASHES = 36, (8, 13, 18, 23)
_LONGEST_DATE = 8
_LATEST_PHRASE = 64  # How far into a name a phrase may start, which keeps the search linear.

# In a word that names one of these, a short number is a size or a date, as in gpt-4o-2024-08-06.
_MODEL_FAMILIES = (
    "gpt o1 o3 o4 claude gemini gemma imagen llama llama3 mistral mixtral pixtral qwen qwen2 qwen3 "
    "deepseek grok kimi glm whisper tts ada embedding"
)
# Each is known by its last seven letters, which fit in one integer.
_FAMILIES = np.array([int.from_bytes(name[-7:].encode()) for name in _MODEL_FAMILIES.split()])


@inlined
def _class(data: Array, at: int, end: int) -> int:
    return int(np.int64(_CLASSES[byte(data, at)])) if at < end else 0


@inlined
def _piece(data: Array, at: int, end: int) -> tuple[int, int, int]:
    """Return a piece's end, its classes, and how often it changes between digits and letters."""
    classes = changes = 0
    last = _class(data, at, end)
    while at < end:
        current = _class(data, at, end)
        if not current & _IN_PIECE:
            break
        classes |= current
        changes += (current ^ last) & _DIGIT
        last = current
        at += 1
    return at, classes, changes


@inlined
def _is_uuid(data: Array, at: int, end: int) -> bool:
    if end - at < _UUID_LENGTH or _class(data, at + _UUID_LENGTH, end) & _IN_PIECE:
        return False
    classes = 0
    for offset in range(_UUID_LENGTH):
        if offset in _UUID_DASHES:
            if byte(data, at + offset) != _DASH:
                return False
        elif _class(data, at + offset, end) & (_DIGIT | _HEX_LETTER):
            classes |= _class(data, at + offset, end)
        else:
            return False
    return classes & _DIGIT != 0


@inlined
def _is_model_family(data: Array, at: int, end: int) -> bool:
    ending = 0
    for index in range(max(at, end - 7), end):
        ending = ending << 8 | byte(data, index) | _LOWER_CASE
    found = False
    for index in range(len(_FAMILIES)):
        found |= _FAMILIES[index] == ending
    return found


@inlined
def _is_in_model_name(data: Array, word_start: int, at: int) -> bool:
    """Whether a piece of this word before `at` names a family of models."""
    while word_start < at:
        stop, _, _ = _piece(data, word_start, at)
        if _is_model_family(data, word_start, stop):
            return True
        word_start = stop + 1
    return False


@inlined
def _is_numeric_id(data: Array, word_start: int, at: int, stop: int, end: int) -> bool:
    if at == word_start:  # A single digit that starts a longer word is a version, as in 2.0.
        return stop - at > 1 or _class(data, stop, end) != _JOINER
    if stop - at > _LONGEST_DATE:
        return True
    follows_digit = at - word_start > 1 and _class(data, at - 2, end) == _DIGIT
    if stop - at == 1 or (stop - at == 2 and follows_digit and byte(data, at - 1) == _POINT):
        return False  # As in utf-8 and v1.12.
    # No model's name is this long, and the bound keeps the search linear.
    return not _is_in_model_name(data, max(word_start, at - 64), at)


@kernel
def next_id(data: Array, at: int, end: int) -> tuple[int, int]:
    """Return the start and end of the first id in this range, or (end, end) if it has none."""
    word_start = at
    while at < end:
        stop, classes, changes = _piece(data, at, end)
        size = stop - at
        if size == 8 and _is_uuid(data, at, end):
            return at, at + _UUID_LENGTH
        if classes == _DIGIT:
            is_id = _is_numeric_id(data, word_start, at, stop, end)
        elif classes == _DIGIT | _HEX_LETTER:
            is_id = size >= 8 or (size >= 6 and changes >= 2)
        else:
            is_id = size >= 20 and changes >= 5
        if is_id:
            # Numbers that are joined to it, as in a date or an address, are part of it.
            while _class(data, stop, end) == _JOINER and not _is_uuid(data, stop + 1, end):
                following, classes, _ = _piece(data, stop + 1, end)
                if classes != _DIGIT:
                    break
                stop = following
            return at, stop
        at = stop + 1
        if _class(data, stop, end) != _JOINER:
            word_start = at
    return end, end


@kernel
def find_phrase(data: Array, at: int, end: int, phrase: int, phrase_end: int) -> int:
    """Return where a phrase first stands in a name without splitting a piece, or -1."""
    size = phrase_end - phrase
    for start in range(at, min(end - size, at + _LATEST_PHRASE) + 1):
        if start > at and _class(data, start - 1, end) & _IN_PIECE:
            continue
        same = 0
        while same < size and byte(data, start + same) == byte(data, phrase + same):
            same += 1
        if same == size and not _class(data, start + size, end) & _IN_PIECE:
            return start
    return -1


@kernel
def hash_without_ids(state: int, data: Array, at: int, end: int) -> int:
    """Hash a name so that names which differ only in their ids get the same hash."""
    while True:
        start, stop = next_id(data, at, end)
        state = hash_bytes(state, data, at, start)
        if start == end:
            return state
        at = stop
