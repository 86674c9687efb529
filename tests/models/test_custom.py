"""Tests of the identity of user-defined model classes."""

from cascnet.models.custom import compute_code_digest

EXPRESSIONS = (
    "x[:, 1]",
    "x[:, 2]",
    "x[1:]",
    "x[2:]",
    "lambda: x[1:]",
    "lambda: x[2:]",
    "x in {'a'}",
)


def compute_class_digest(expression, line_offset=0):
    """Return the digest of a class without a source file, whose method returns `expression`."""
    namespace = {"__name__": "notebook"}
    source = f"class CustomModel:\n def forward(self, x): return {expression}"
    exec("\n" * line_offset + source, namespace)
    return compute_code_digest(namespace["CustomModel"])


def test_digest_depends_on_code():
    digests = {compute_class_digest(expression) for expression in EXPRESSIONS}
    assert len(digests) == len(EXPRESSIONS)


def test_digest_is_independent_of_line_numbers():
    for expression in EXPRESSIONS:
        assert compute_class_digest(expression) == compute_class_digest(expression, line_offset=3)
