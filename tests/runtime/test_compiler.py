"""Kernels agree with plain numba and with Python, and free exactly what they allocate."""

import gc
import pickle
import sys
from itertools import product
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.runtime import _nrt_python, rtsys

from simindex.runtime.kernels import kernel, subkernel
from simindex.runtime.numba_settings import use_custom_pipeline


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray


@subkernel
def drop_first(values):
    return values[1:]


@subkernel
def double_values(values):
    result = np.empty(len(values), np.int64)
    for index, value in enumerate(values):
        result[index] = 2 * value
    return result


@subkernel
def sum_doubled(values):
    total = 0
    for value in double_values(values):
        total += value
    return total


@kernel
def select_member(pair, use_second):
    return pair.second if use_second else pair.first


@numba.njit
def drop_two_with_plain_numba(values):
    return drop_first(drop_first(values))


def return_view_of_argument(values):
    return drop_first(values)[1:], values


def return_view_of_allocation(values):
    pair = Pair(double_values(values), np.zeros(3, np.int64))
    return drop_first(select_member(pair, False)), pair.second


def reallocate_in_loop(values):
    buffer = np.zeros(1, np.int64)
    for value in values:
        old_buffer, buffer = buffer, np.empty(len(buffer) + 1, np.int64)
        for index in range(len(old_buffer)):
            buffer[index + 1] = old_buffer[index]
        buffer[0] = value
    return buffer


def retain_one_iteration(values):
    result = values
    for iteration in range(4):
        pair = Pair(double_values(values), double_values(result))
        if iteration == 1:
            result = drop_first(select_member(pair, True))
    return result


def call_plain_numba(values):
    return drop_two_with_plain_numba(double_values(values))


def return_scalar(values):
    total = 0
    pair = Pair(values[1:], values)
    for index, value in enumerate(pair.first):
        total += value * pair[1][index:][-1] + sum_doubled(values[:index])
    return total


@pytest.mark.parametrize(
    "function",
    [
        return_view_of_argument,
        return_view_of_allocation,
        reallocate_in_loop,
        retain_one_iteration,
        call_plain_numba,
        return_scalar,
    ],
)
def test_reference_counts_are_balanced(function, monkeypatch):
    values, compiled = np.array([3, 1, 4, 1, 5, 9]), kernel(function)
    compiled(values)
    _nrt_python.memsys_enable_stats()
    before, reference_count = rtsys.get_allocation_stats(), sys.getrefcount(values)
    actual = compiled(values)
    np.full(6, -1)  # This would overwrite memory that was freed too early.
    for callee in drop_first, double_values, sum_doubled, select_member, drop_two_with_plain_numba:
        monkeypatch.setitem(globals(), callee.__name__, getattr(callee, "py_func", callee))
    np.testing.assert_equal(actual, function(values.copy()))
    del actual
    after = rtsys.get_allocation_stats()
    _nrt_python.memsys_disable_stats()
    assert after.mi_alloc - before.mi_alloc == after.mi_free - before.mi_free
    assert sys.getrefcount(values) == reference_count


def use_builtins(a, b, matrix):
    matrix[-1, 0], matrix[np.uint8(0), np.int8(-1)] = a, b
    return min(a, b), max(a, b, 2), int(a), matrix[-1, 0], matrix[0, 2]


def test_inferred_types_and_values_equal_those_of_plain_numba():
    compiled, reference = kernel(use_builtins), numba.njit(use_builtins)
    for a, b in product([0, 1, 2.75, 200], repeat=2):
        arguments = np.float32(a), np.uint8(b)
        actual, expected = np.ones((2, 2, 3), np.int16)
        assert compiled(*arguments, actual) == reference(*arguments, expected)
        np.testing.assert_equal(actual, expected)
    assert compiled.nopython_signatures == reference.nopython_signatures


def test_writing_to_a_readonly_array_is_a_typing_error():
    matrix = np.ones((2, 3))
    matrix.flags.writeable = False
    with pytest.raises(numba.TypingError, match="readonly"):
        kernel(use_builtins)(1, 2, matrix)


@pytest.mark.skipif(not use_custom_pipeline(), reason="an optimization of the custom pipeline")
def test_literal_arguments_do_not_specialize_a_subkernel(tmp_path, monkeypatch):
    @subkernel
    def add_numbers(a, b):
        return a + b

    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    assert kernel(lambda value: add_numbers(value, 1) + add_numbers(3, value))(10) == 24
    assert len(add_numbers.overloads) == 1


def test_an_applications_functions_keep_their_own_options():
    select_member(Pair(np.ones(1), np.ones(1)), True)
    checked = numba.njit(boundscheck=True)(
        lambda matrix: len([value for value in matrix[0]]) / matrix[5, 0]  # noqa: C416
    )
    with pytest.raises(IndexError):
        checked(np.ones((2, 3)))
    with pytest.raises(ZeroDivisionError):
        checked(np.zeros((6, 3)))


def test_a_kernel_is_pickled_by_reference():
    assert pickle.loads(pickle.dumps(select_member)) is select_member


def test_a_kernel_must_not_return_a_named_tuple():
    def make_pair(values) -> Pair:
        return Pair(values, values)

    with pytest.raises(TypeError, match="make_pair returns a named tuple"):
        kernel(make_pair)


@pytest.mark.skipif(
    not use_custom_pipeline() or bool(numba.config.BOUNDSCHECK),
    reason="an optimization of the custom pipeline, for code that cannot raise",
)
def test_passing_an_array_to_a_subkernel_updates_no_reference_count(uncached_kernel):
    @subkernel
    def find_maximum(values):
        maximum = 0.0
        for index in range(len(values)):
            maximum = max(maximum, values[index])
        return maximum

    compiled = uncached_kernel(lambda values: find_maximum(values))
    assert compiled(np.arange(3.0)) == 2
    [code] = compiled.inspect_llvm().values()
    assert "call void @NRT_incref" not in code


def test_compilation_restores_the_gc_threshold(uncached_kernel):
    expected = gc.get_threshold()
    gc.set_threshold(1234)
    try:
        assert uncached_kernel(lambda value: value)(1) == 1
        assert gc.get_threshold()[0] == 1234
    finally:
        gc.set_threshold(*expected)
