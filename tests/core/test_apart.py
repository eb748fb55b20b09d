import fractions

import pytest

from core import apart


def test_an_answer_from_another_version_is_a_failure_of_the_process(monkeypatch):
    source = "__import__('fractions').Fraction(1, 3)"
    assert apart.call(eval, source) == fractions.Fraction(1, 3)
    monkeypatch.delattr(fractions, "Fraction")
    with pytest.raises(ChildProcessError, match="restart the gateway"):
        apart.call(eval, source)
