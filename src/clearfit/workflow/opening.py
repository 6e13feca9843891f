"""Open a source of rows as a job, in memory or on disk."""

import contextlib
from collections.abc import Iterator
from typing import TYPE_CHECKING

from clearfit.workflow.job import Job
from clearfit.workflow.leaks import stop_on_leak
from clearfit.workflow.options import Options, Source
from clearfit.workflow.prepare import held_out, require_variety, whole_job, with_test_file
from clearfit.workflow.store.sources import is_large, read_whole

if TYPE_CHECKING:
    from distributed import Client


@contextlib.contextmanager
def open_job(
    data: Source,
    target: str,
    options: Options,
    client: "Client | None" = None,
    hold_out: bool = True,
) -> Iterator[Job]:
    """Read and split `data`. Without `hold_out`, or with a test file, every row is for training.

    The blocks of a table that is larger than memory last as long as the context.
    """
    hold_out = hold_out and options.test is None
    if is_large(data, options):
        from clearfit.workflow.store.large import large_job

        with large_job(data, target, options, client, hold_out) as job:
            yield _checked(job)
    else:
        job = whole_job(read_whole(data, target, options), target, options)
        yield _checked(held_out(job) if hold_out else job)


def _checked(job: Job) -> Job:
    require_variety(job)
    stop_on_leak(job.train, job.encoder.columns, job.target, job.options.keep)
    return job if job.options.test is None else with_test_file(job)
