"""A linear fit as ONNX nodes."""

import numpy as np
from scipy.special import ndtri

from ml4ray.exports.onnx_graph import DOUBLE, INT64, Value, level_number, linked
from ml4ray.inference.linear import TAIL, LinearTerms

DEGREE = 20  # of the polynomial that stands for the inverse normal distribution, to 1e-9


def linear_output(fit: LinearTerms, features: Value) -> Value:
    """As `LinearTerms.output`."""
    values = features.columns(fit.picked)
    values = values.op("IsNaN").where(fit.fillers, values)
    skewed = list(fit.quantiles)
    plain = np.setdiff1d(np.arange(len(fit.picked)), skewed)
    terms = [level_number(features.columns(at)).picks(table) for at, table in fit.levels]
    if len(plain):
        terms.append(values.columns(plain).op("MatMul", fit.slopes[plain]))
    if skewed:
        ranks = _ranks(values.columns(skewed), np.array(list(fit.quantiles.values())))
        terms.append(_normal_scores(ranks).op("MatMul", fit.slopes[skewed]))
    return linked(features.graph.op("Sum", *terms) + fit.intercepts, fit.link)


def _ranks(values: Value, quantiles: np.ndarray) -> Value:
    """Return each value's rank from 0 to 1, among its column's row of `quantiles`."""
    count, flat = quantiles.shape[1], quantiles.ravel()
    firsts = np.arange(len(quantiles)) * count
    # A binary search for the last quantile that is no greater, short of the highest.
    place = (values < -np.inf).cast(INT64) + firsts
    for power in reversed(range(count.bit_length())):
        further = (place + 2**power).op("Min", firsts + count - 2)
        place = (further.picks(flat) > values).where(place, further)
    low, high = place.picks(flat), (place + 1).picks(flat)
    between = (place - firsts).cast(DOUBLE) + (values - low) / (high - low)
    tied = [(row.searchsorted(row) + row.searchsorted(row, "right") - 1) / 2 for row in quantiles]
    ranks = values.op("Equal", low).where(place.picks(np.concatenate(tied)), between)
    ranks = (values + TAIL > quantiles[:, -1]).where(1.0, ranks / (count - 1.0))
    return (values - TAIL < quantiles[:, 0]).where(0.0, ranks)


def _normal_scores(ranks: Value) -> Value:
    """ONNX has no inverse normal distribution. It is smooth in the root of a tail's logarithm."""
    ends = np.sqrt(-np.log([0.5, TAIL]))
    roots = np.linspace(ends[0], ends[1], 1000)
    curve = np.polynomial.Polynomial.fit(roots, ndtri(np.exp(-(roots**2))), DEGREE)
    tails = ranks.op("Min", ranks.op("Neg") + 1.0).op("Max", TAIL)
    shift, scale = curve.mapparms()
    x = tails.op("Log").op("Neg").op("Sqrt") * scale + shift
    lower = x * curve.coef[-1]
    for coefficient in curve.coef[-2:0:-1]:
        lower = (lower + coefficient) * x
    lower = lower + curve.coef[0]
    return (ranks < 0.5).where(lower, lower.op("Neg"))
