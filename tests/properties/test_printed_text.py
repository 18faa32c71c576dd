"""What a command prints reaches a later one as it was printed, live or replayed."""

import os
import random

import pytest

SEEDS = range(int(os.environ.get("SQUADRON_TEST_SEEDS", "25")))
SPACES = [" ", "\n", "\r\n", "\r", "\t", "\x0b", "\x1f", "\x85", "\xa0", "\u2028"]
PIECES = [*SPACES, *"\0\ufeff\\\"'`é😀{[-.", "${x}", "$(id)", "null", "1.50", "a"]
READERS = """
  - {id: raw-%(n)s, run: cat > raw-%(n)s, input: $any.rawStdout}
  - {id: value-%(n)s, run: "printf %%s ${word} > value-%(n)s"}
  - {id: map-%(n)s, run: "printf %%s ${map} > map-%(n)s"}
  - {id: text-%(n)s, transform: "<${word}>"}
"""
PIPELINE = f"""
name: main
steps:
  - {{id: any, run: cat any}}
  - {{id: word, run: cat word}}
  - {{id: map, run: cat map}}
{READERS % {"n": "live"}}
  - {{id: pause, gate: {{prompt: Go on, onReject: fail}}}}
{READERS % {"n": "replayed"}}
"""


def number(chance):
    def digits(most):
        return "".join(chance.choices("0012345679", k=chance.randint(1, most)))

    whole = chance.choice(["0", f"{chance.randint(1, 9)}{digits(40)}", "3", "4012"])
    fraction = chance.choice(["", f".{digits(25)}", ".0", ".10"])
    exponent = chance.choice(["", "", f"{chance.choice(['e', 'E+', 'e-'])}{digits(2)}"])
    return chance.choice(["", "", "-"]) + whole + fraction + exponent


def padded(chance, text):
    before, after = (chance.choices(SPACES, k=chance.randrange(3)) for _ in "ab")
    return "".join([*before, text, *after]).encode()


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_is_respelled(seed, tmp_path, offline):
    chance = random.Random(seed)
    noise = "".join(chance.choices(PIECES, k=chance.randrange(30)))
    printed = padded(chance, chance.choice([noise, noise, number(chance), "[1, 2.0]"]))
    hash_like = "".join(chance.choices("0123456789e", k=7))
    word, field = chance.choice([number(chance)] * 3 + [hash_like]), number(chance)
    (tmp_path / "any").write_bytes(printed)
    (tmp_path / "word").write_bytes(padded(chance, word))
    (tmp_path / "map").write_text(f'{{"list": [{field}]}}')
    run = offline(PIPELINE)
    for name in "any", "word", "map":
        (tmp_path / name).unlink()
    assert run.answer().status == "completed"
    for turn in "live", "replayed":
        assert (tmp_path / f"raw-{turn}").read_bytes() == printed
        assert (tmp_path / f"value-{turn}").read_text() == word
        assert (tmp_path / f"map-{turn}").read_text() == f'{{"list":[{field}]}}'
        assert run.outcome.steps[f"text-{turn}"].output == f"<{word}>"
