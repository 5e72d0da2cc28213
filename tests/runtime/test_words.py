"""Which words count as the same."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from comind_pg.runtime.english.words import stem


@pytest.mark.parametrize("pair", ["lives living", "run running", "allergy allergic", "Zoë zoe", "three 3rd"])
def test_forms_of_a_word_share_a_stem(pair):
    first, second = pair.split()
    assert stem(first) == stem(second)


@pytest.mark.parametrize("pair", ["Austria Australia", "company compare", "1000000 10000000"])
def test_words_that_only_start_alike_do_not(pair):
    first, second = pair.split()
    assert stem(first) != stem(second)


def test_threads_do_not_mix_their_words():
    roots = [f"{a}{b}{c}ank" for a in "bcdfghjklmnprstv" for b in "bcdfghjklmnprstv" for c in "bcdfghjklmnprstv"]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(stem, [f"{root}ing" for root in roots])) == roots
