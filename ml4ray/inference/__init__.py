"""The shipped model as arrays and bare boosters, which predict without AutoGluon."""
