"""Each scenario of tests/differential gives the same transcript on a lane as on kernel TCP."""

import pytest

from differential.compare import all_scenarios, difference, play
from differential.stage import NEED_REAL_ROOT


@pytest.mark.parametrize("name", [
    pytest.param(name, marks=[pytest.mark.real_root] * (name in NEED_REAL_ROOT)) for name in all_scenarios()])
def test_scenario(host, name):
    if found := difference(*(play(host, [name], smc=smc)[name] for smc in (False, True))):
        pytest.fail(found, pytrace=False)
