import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.stats import chisquare

from clearfit.kernels import threads
from clearfit.kernels.random import fill_permutations
from clearfit.kernels.threads import map_parts, thread_count
from clearfit.network.pace import Pace


def test_parts_come_back_in_order_and_do_not_nest():
    assert map_parts(lambda part: (part, thread_count()), range(50)) == [(n, 1) for n in range(50)]


def test_an_error_in_a_part_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        map_parts(lambda part: 1 / (part - 30), range(50))


def test_every_permutation_is_equally_likely():
    orders = np.empty((24_000, 4), np.intp)
    fill_permutations(orders, 7, 0)
    found, counts = np.unique(orders, axis=0, return_counts=True)
    assert (np.sort(found) == np.arange(4)).all()
    assert len(found) == 24
    assert chisquare(counts).pvalue > 0.001


def test_the_pace_follows_whichever_is_faster():
    pace = Pace()

    def share_in_team(team_seconds):
        choices = []
        for _ in range(200):
            choices.append(pace.choose()[0])
            pace.record(choices[-1], team_seconds if choices[-1] else 1.0)
        return np.mean(choices)

    assert share_in_team(0.6) > 0.98
    assert share_in_team(3.0) < 0.1
    assert share_in_team(0.6) > 0.8


def test_threads_follow_the_quota_that_joblib_finds(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")
    assert threads._core_count.__wrapped__() == 1


def test_running_without_the_compiler_is_refused_by_name():
    command = [sys.executable, "-c", "from clearfit import Ridge"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "Unset NUMBA_DISABLE_JIT" in run.stderr.splitlines()[-1]
