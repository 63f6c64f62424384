"""bloom, gpt2 and burst compute what one process does. The checks are in the files named."""

import pytest

from tests.ranks.launch import run_checks


@pytest.mark.slow
def test_on_two_ranks(tmp_path):
    run_checks("checks_in_a_group", tmp_path, ranks=2)


def test_without_a_group(tmp_path):
    run_checks("checks_alone", tmp_path)


@pytest.mark.slow
def test_on_four_ranks(tmp_path):
    run_checks("checks_in_a_group", tmp_path, ranks=4)


@pytest.mark.slow
def test_the_checks_for_one_card_hold_on_the_cpu(tmp_path):
    run_checks("checks_as_one_rank", tmp_path, ranks=1)
