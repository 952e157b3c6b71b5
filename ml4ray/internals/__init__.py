"""The uses of AutoGluon's and Ray's private names, which tests/internals checks."""
