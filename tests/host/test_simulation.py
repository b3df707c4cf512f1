"""A quick share of the simulation's seeds. scripts/stress runs any number."""

import pytest

from simulation import runner

SHARE = 2000
SCHEDULES = 200


def test_the_programs_pass_on_the_model_alone():
    totals = runner.play(range(2 * SHARE), "--tcp")
    assert totals["seeds"] == 2 * SHARE and totals["bytes"] > 0 and totals["on_lanes"] == 0


@pytest.mark.parametrize("first", [0, SHARE])
def test_the_engine_behaves_as_tcp(first):
    runner.require_lanes(runner.play(range(first, first + SHARE)))


def test_a_seed_plays_alike_alone_and_after_others():
    seeds = range(40)
    alone = [runner.play(range(seed, seed + 1)) for seed in seeds]
    assert sum(alone[1:], alone[0]) == +runner.play(seeds)


@pytest.mark.parametrize("seed", [
    107880, 149049, 180581, 243142, 280434, 307999, 365632, 464860, 513988, 549955, 857496])
def test_plans_that_have_shown_a_fault(seed):
    """Any new atomic operation in the engine changes a seed's schedule, so each plan gets many."""
    totals = runner.play(range(seed, seed + SCHEDULES), f"--plan={seed}")
    assert totals["with_lanes"] >= 20
