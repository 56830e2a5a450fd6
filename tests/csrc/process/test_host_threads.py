"""Many threads of a host call at once. `make check-races` looks for races in this."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
import torch

from contract.all_cases import CASES
from contract.case import as_tuple
from support import c_api
from support.calls import first_dtype, in_order
from support.tensor_bytes import bytes_of

THREADS = 4


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_each_thread_gets_its_own_result_and_its_own_error(case, set_threads):
    large = in_order(case.op, case.large())
    small = next(iter(case.samples(first_dtype(case))))
    faults = [(in_order(case.op, {**small, **changes}), text) for changes, text in case.bad()]
    start = Barrier(THREADS)

    def serve(number):
        torch.set_num_threads(3)
        start.wait()
        for arguments, pattern in faults[number::THREADS]:
            with pytest.raises(c_api.Failure, match=pattern):
                c_api.call(case.op, *arguments)
        return list(map(bytes_of, as_tuple(c_api.call(case.op, *large))))

    with ThreadPoolExecutor(THREADS) as pool:
        results = list(pool.map(serve, range(THREADS)))
    set_threads(1)
    assert results == [list(map(bytes_of, as_tuple(c_api.call(case.op, *large))))] * THREADS
