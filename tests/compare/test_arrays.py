"""ARRAY_CMP: the shape and values of an array count, and what wraps them does not."""

import pytest

from doccheck import load_settings
from doccheck.compare.matching import output_matches
from doccheck.compare.tokens import is_array, is_value
from doccheck.config import Settings

SPELLINGS = [
    "array([[0.33333334, 2.        ]], dtype=float32)",
    "array([[0.33333334 2.]], shape=(1, 2), dtype=float64)",
    "[[0.33333334 2.        ]]",
    "Array([[0.33333334, 2.]], dtype=float32, weak_type=True)",
    "tensor([[0.3333, 2.0000]], grad_fn=<AddBackward0>)",
    "Parameter containing:\ntensor([[0.3333, 2.0000]], requires_grad=True)",
    "Tensor(shape=[1, 2], dtype=float32, place=Place(gpu:0), stop_gradient=True,\n"
    "       [[0.33333334, 2.        ]])",
    "tf.Tensor([[0.33333334 2.        ]], shape=(1, 2), dtype=float32)",
    "<tf.Tensor: shape=(1, 2), dtype=float32, numpy=\narray([[0.33333334, 2.]], dtype=float32)>",
]
KERAS = load_settings(preset="keras")


def matches(got, want, *flags):
    return output_matches(got, want, KERAS.default_flags | set(flags), KERAS)


@pytest.mark.parametrize("got", SPELLINGS)
def test_any_wrapper_matches_any_other_but_no_other_values_or_shape(got):
    for want in SPELLINGS:
        assert matches(got, want), want
        assert not matches(got, want.replace("0.3333", "0.3343")), want
        assert not matches(got, want.replace("[[", "[").replace("]]", "]")), want


@pytest.mark.parametrize(
    ("got", "want", "passes"),
    [
        ("tensor(15, dtype=torch.int32)", "15", True),
        ("np.float32(2.5)", "array(2.5, shape=())", True),
        ("tensor([0., 3.])", "[0, 3]", True),
        ("torch.Size([2, 3])", "(2, 3)", True),
        ("torch.float32", "dtype('float32')", True),
        ("{'a': (tensor(1), 'x')}", "{'a': (array(1), 'x')}", True),
        ("tensor([1, 2, 3, 4])", "array([1, ..., 4], shape=(4,))", True),
        ("tensor([], size=(0, 3))", "array([], shape=(0, 3))", True),
        ("tensor([], size=(0, 3))", "array([], shape=(0, 2))", False),
        ("tensor([1, 2, 3, 4])", "array([1, ..., 4], shape=(5,))", False),
        ("tensor([1, 2])", "array([1, 2], shape=(3,))", False),
        ("tensor([1], device='cuda:0')", "array([1])", True),
        ("tensor([1])", "tensor([1], device='cuda:0')", False),
        ("tensor([1])", "1", False),
        ("tensor([1, -2])", "[1 -2]", True),
        ("tensor([1, -2])", "[1, - 2]", True),
        ("tensor([1, -2])", "[1 - 2]", False),
        ("tensor([1.-2.j])", "[1. - 2.j]", True),
        ("tensor([2.4000])", "[2]", False),
        ("tensor([1.])", "array([1.4142135])", False),
        ("tensor([0.3333])", "array([0.3])", False),
        ("tensor([1000001])", "array([1000000])", False),
        ("tensor([True])", "array([1])", False),
        ("tensor([nan])", "array([0.])", False),
        ("torch.Size([2, 3])", "(3, 2)", False),
        ("torch.float32", "dtype('int32')", False),
        ("(tensor(1), 2.0)", "(1, 2)", False),
        ("Box([1, 2])", "array([1, 2])", False),
    ],
)
def test_values(got, want, passes):
    assert matches(got, want) == passes


def test_types_count_only_when_asked_and_wrappers_count_by_default():
    got, settings = "tensor([1], dtype=torch.int32)", Settings()
    assert matches(got, "array([1], dtype=int8)")
    assert matches(got, "array([1], dtype=int32)", "STRICT_DTYPE")
    assert not matches(got, "array([1], dtype=int8)", "STRICT_DTYPE")
    assert not output_matches(got, "array([1], dtype=int32)", settings.default_flags, settings)


def test_an_array_of_jax_is_read_as_an_array():
    shown, scipy = (
        "Array([0.5001, 2.], dtype=float32, weak_type=True)",
        load_settings(preset="scipy"),
    )
    assert is_array(shown)
    assert is_value(shown)
    assert output_matches(shown, "[0.5, 2]", scipy.default_flags, scipy)
    assert not output_matches(shown, "[0.6, 2]", scipy.default_flags, scipy)
