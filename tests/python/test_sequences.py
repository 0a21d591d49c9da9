"""Sequences, optionals and loops inside a graph."""

import numpy as np
import pytest

import pliant
from peer import agrees, floats, ints, parse


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_parts_of_sizes_that_are_data_are_read_and_joined(axis):
    model = parse(
        f"""(float[a,b,c] x, int64[n] sizes, int64 at) => (one, int64 count, joined) {{
          parts = SplitToSequence<axis={axis}>(x, sizes)
          one = SequenceAt(parts, at)
          count = SequenceLength(parts)
          fewer = SequenceErase(parts, at)
          more = SequenceInsert(fewer, x, at)
          joined = ConcatFromSequence<axis={axis}>(more)
        }}"""
    )
    x = floats(6, 6, 6)
    agrees(model, [x, ints(1, 0, 3, 2), 2], [x, ints(4, 2), -1], [x, ints(6), 0])


@pytest.mark.parametrize("shape", ["5,3", "a,b"])
@pytest.mark.parametrize("axis", [0, 1])
def test_unbound_rows_are_stacked_again(shape, axis):
    model = parse(
        f"""(float[{shape}] x) => (stacked, last) {{
          rows = SplitToSequence<keepdims=0>(x)
          stacked = ConcatFromSequence<axis={axis}, new_axis=1>(rows)
          chunks = SplitToSequence(x, two)
          last = SequenceAt(chunks, end)
        }}""",
        two=np.int64(2),
        end=np.int64(-1),
    )
    agrees(model, [floats(5, 3)])


def test_a_loop_reads_the_sequence_that_it_builds():
    model = parse(
        """(float[n] x, int64 trips) => (y) {
          first = SequenceConstruct(x, x)
          all = Loop(trips, "", first) <body = body (int64 i, bool go, seq(float[]) so_far)
              => (bool again, seq(float[]) next) {
            again = Identity(go)
            a = SequenceAt(so_far, i)
            longer = Concat<axis=0>(a, x)
            next = SequenceInsert(so_far, longer)
          }>
          y = ConcatFromSequence<axis=0>(all)
        }"""
    )
    agrees(model, [floats(3), 5], [floats(1), 0])


def test_a_branch_in_a_loop_adds_to_a_sequence_that_starts_empty():
    model = parse(
        """(float[n,2] x, bool[n] wanted, int64 trips) => (y) {
          none = SequenceEmpty()
          all = Loop(trips, "", none) <body = body (int64 i, bool go, seq(float[]) so_far)
              => (bool again, seq(float[]) next) {
            again = Identity(go)
            keeps = Gather(wanted, i)
            next = If(keeps) <
              then_branch = yes ()
                  => (seq(float[]) added) {
                row = Gather(x, i) added = SequenceInsert(so_far, row) },
              else_branch = no () => (seq(float[]) same) { same = Identity(so_far) }>
          }>
          y = ConcatFromSequence<axis=0, new_axis=1>(all)
        }"""
    )
    agrees(model, [floats(4, 2), np.array([False, True, False, True]), 4])


def test_a_sequence_that_only_grows_is_not_copied_in_each_iteration():
    model = parse(
        """(float[n] x, int64 trips) => (y) {
          none = SequenceEmpty()
          all = Loop(trips, "", none) <body = body (int64 i, bool go, seq(float[]) so_far)
              => (bool again, seq(float[]) next) {
            again = Identity(go)
            next = SequenceInsert(so_far, x)
          }>
          y = ConcatFromSequence<axis=0>(all)
        }"""
    )
    x, trips = floats(8), 300_000  # Copying would move over a terabyte.
    compiled = pliant.compile(model.SerializeToString())
    y = compiled.run({"x": x, "trips": np.array(trips)}, timeout=60)["y"]
    np.testing.assert_array_equal(y, np.tile(x, trips))


def test_sequence_map():
    model = parse(
        """(float[n] x, int64[k] sizes, float shift) => (y) {
          parts = SplitToSequence(x, sizes)
          mapped = SequenceMap(parts, shift) <body = body (float[m] part, float by)
              => (float[m] moved) {
            shares = Softmax(part)
            moved = Add(shares, by)
          }>
          y = ConcatFromSequence<axis=0>(mapped)
        }"""
    )
    agrees(model, [floats(7), ints(2, 4, 1), np.float32(3)])


def test_an_optional_that_a_branch_may_leave_empty():
    model = parse(
        """(float[n] x, bool gives) => (y) {
          maybe = If(gives) <
            then_branch = yes () => (optional(float[]) some) { some = Optional(x) },
            else_branch = no () => (optional(float[]) none) { none = Optional<type=float[]>() }>
          has = OptionalHasElement(maybe)
          y = If(has) <
            then_branch = take () => (float[] got) { got = OptionalGetElement(maybe) },
            else_branch = other () => (float[] negated) { negated = Neg(x) }>
        }"""
    )
    agrees(model, [floats(3), True], [floats(4), False])


def test_a_carried_value_starts_as_a_dummy_of_another_rank():
    model = parse(
        """(float[n] x, int64 trips) => (y, all) {
          y, all = Loop(trips, "", zero) <body = body (int64 i, bool go, float[] sum)
              => (bool again, float[] next, float[] kept) {
            again = Identity(go)
            next = Add(sum, x)
            kept = Neg(next)
          }>
        }""",
        zero=np.float32(0),
    )
    agrees(model, [floats(3), 4], [floats(2), 1])


def test_scan_in_opset_8_has_a_batch_and_lengths():
    model = parse(
        """(int64[b] lengths, float[b,2] first, float[b,t,2] x) => (last, all) {
          last, all = Scan<num_scan_inputs=1, directions=[1],
            body = body (float[2] sum, float[2] step)
              => (float[2] next, float[2] kept) {
            next = Add(sum, step)
            kept = Identity(next)
          }>(lengths, first, x)
        }""",
        8,
    )
    agrees(model, [ints(3, 1), floats(2, 2), floats(2, 3, 2)])


def test_values_of_sizes_that_differ_cannot_be_stacked():
    model = parse(
        """(float[n,m] x, int64 trips) => (all) {
          all = Loop(trips, "") <body = body (int64 i, bool go) => (bool again, int64[] found) {
            again = Identity(go)
            row = Gather(x, i)
            found = NonZero(row)
          }>
        }"""
    )
    session = agrees(model, [np.float32([[1, 0, 1], [0, 2, 2]]), 2])
    with pytest.raises(
        pliant.InvalidArgumentError, match="stack a value of size 1 on one of size 2"
    ):
        session.run(None, {"x": np.float32([[1, 0, 1], [0, 0, 2]]), "trips": np.array(2)})


def test_a_position_outside_a_sequence_is_an_error():
    model = parse(
        "(float[n] x, int64 at) => (y) { parts = SplitToSequence(x) y = SequenceAt(parts, at) }"
    )
    session = agrees(model, [floats(3), -3])
    with pytest.raises(
        pliant.InvalidArgumentError, match="position 3, which is out of range for a sequence of 3"
    ):
        session.run(None, {"x": floats(3), "at": np.array(3)})


def test_a_split_by_one_drops_its_axis_as_unbind_does():
    model = parse(
        """(float[n,2] x) => (y) {
          parts = SplitToSequence<keepdims=0>(x, one)
          y = SequenceAt(parts, one)
        }""",
        one=np.int64(1),
    )
    agrees(model, [floats(3, 2)])
