"""The tables and the plot of `benchmarks.accuracy`, from whatever it has recorded."""

import math
from statistics import fmean, geometric_mean, median, stdev

from benchmarks import common, datasets

PEER, DEFAULT = "autogluon/240", "tuned_ensemble"
CURVE = [f"{DEFAULT}/{limit}" for limit in (15, 30, 60, 120, 240)]
TECHNIQUES = {
    "Column pairs": "no_pairs",
    "Target means": "no_target_means",
    "Crosses": "no_crosses",
    "The refit, so that bags ship": "no_refit",
}


def runs(contender):
    """Return a contender's results by dataset, one for each seed."""
    found = {name: [] for name in datasets.TUNED_ON + datasets.UNTOUCHED}
    for key, result in common.all_recorded("accuracy").items():
        _, name, who = key.split("/", 2)
        found[name] += [result] * f"{who}/".startswith(f"{contender}/")
    return {name: results for name, results in found.items() if results}


def every(*contenders):
    return [result for each in contenders for own in runs(each).values() for result in own]


def means(contender, figure="loss"):
    return {name: geometric_mean(r[figure] for r in own) for name, own in runs(contender).items()}


def ratios(contender, base=PEER, figure="loss"):
    ours, theirs = means(contender, figure), means(base, figure)
    return {name: ours[name] / theirs[name] for name in ours if name in theirs}


def by_dataset(columns, names):
    """Tabulate each column's ratios, with their averages."""

    def row(title, among, form="{}", average=geometric_mean):
        found = ([own[name] for name in among if name in own] for own in columns.values())
        return [title, *(form.format(common.change(average(f))) if f else "" for f in found)]

    rows = [row(datasets.starred(name), [name]) for name in names]
    rows += [row("Starred only", set(names) & set(datasets.UNTOUCHED))]
    rows += [row("Median", names, average=median)]
    return [["Dataset", *columns], *rows, row("**Geometric mean**", names, "**{}**")]


def against_the_peer():
    contenders = {"`tuned_ensemble`, 30 s": CURVE[1], "`best`, 240 s": "best/240"}
    columns = {title: ratios(who) for title, who in contenders.items()}
    rows = by_dataset(columns | {"FLAML, 240 s": ratios("flaml/240")}, list(ratios(CURVE[1])))
    lower = [f"{sum(r < 1 for r in own.values())} of {len(own)}" for own in columns.values()]
    table = common.markdown([*rows, ["Lower on", *lower, ""]])
    common.write_section("accuracy", table, every(*contenders.values()))


def curve_datasets():
    return [name for name in ratios(CURVE[0]) if all(name in runs(who) for who in CURVE)]


def more_time():
    names = curve_datasets()
    titles = [f"{who.split('/')[1]} s" for who in CURVE]
    rows = by_dataset(dict(zip(titles, map(ratios, CURVE), strict=True)), names)
    longest, shortest = ["Longest run, of its limit"], ["Shortest run that the limit cut"]
    for who in CURVE:
        limit, results = int(who.split("/")[1]), every(who)
        longest.append(f"{max(r['seconds'] for r in results) / limit:.0%}")
        cut = [r["seconds"] / limit for r in results if r["cut"]]
        shortest.append(f"{min(cut):.0%}" if cut else "")
    common.write_section("more_time", common.markdown([*rows, longest, shortest]), every(*CURVE))


def covers(result):
    """Whether the quoted interval, widened by the test rows' own noise, holds the test loss."""
    quoted, blocks = result["quoted"], result["blocks"]
    half = (quoted["interval"][1] - quoted["interval"][0]) / 2
    noise = 1.96 * stdev(blocks) / math.sqrt(len(blocks))
    return abs(result["loss"] - quoted["value"]) <= math.hypot(half, noise)


def honesty():
    rows = [["Runs", "Count", "Quoted against test loss", "Within the 95% interval"]]
    contenders = {"`tuned_ensemble`": DEFAULT, "`best`": "best"}
    for title, who in contenders.items():
        each = [[r["quoted"]["value"] / r["loss"] for r in own] for own in runs(who).values()]
        gaps = [math.log(geometric_mean(own)) for own in each]
        gap = f"{fmean(gaps):+.2%} ± {stdev(gaps) / math.sqrt(len(gaps)):.2%}"
        rows.append([title, len(every(who)), gap, f"{fmean(map(covers, every(who))):.0%}"])
    common.write_section("honesty", common.markdown(rows), every(*contenders.values()))


def techniques():
    base, rows = f"{DEFAULT}/none", [["Switched off", "Test loss", "Run's time", "Prediction time"]]
    for title, who in TECHNIQUES.items():
        if losses := ratios(who, base):
            each = (f"{datasets.starred(name)} {common.change(r)}" for name, r in losses.items())
            times = (ratios(who, base, key).values() for key in ("seconds", "prediction_seconds"))
            rows.append([title, ", ".join(each), *(f"{geometric_mean(t):.2f}x" for t in times)])
    common.write_section("techniques", common.markdown(rows), every(*TECHNIQUES.values()))


def plot():
    from matplotlib.figure import Figure

    lines = {
        "ml4ray tuned_ensemble": (CURVE, "#2563eb", "o"),
        "ml4ray best": (["best/240"], "#2563eb", "*"),
        "AutoGluon best_quality_v150": ([PEER], "#d97706", "s"),
        "FLAML": (["flaml/30", "flaml/240"], "#6b7280", "D"),
    }
    everyone = [who for contenders, *_ in lines.values() for who in contenders]
    names = [name for name in curve_datasets() if all(name in runs(who) for who in everyone)]
    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.axhline(0, color="#d97706", linewidth=0.8, linestyle=":")
    for label, (contenders, colour, marker) in lines.items():
        limits = [int(who.split("/")[1]) for who in contenders]
        losses = [100 * geometric_mean(map(ratios(who).get, names)) - 100 for who in contenders]
        size = 12 if marker == "*" else 6
        axes.plot(limits, losses, color=colour, marker=marker, markersize=size, label=label)
    axes.set_xscale("log")
    axes.set_xticks(ticks := [15, 30, 60, 120, 240], map(str, ticks))
    axes.minorticks_off()
    axes.set(xlabel="Time limit on 2 cores, seconds", ylabel="Test loss against AutoGluon's, %")
    axes.set_title(f"Geometric means over {len(names)} real datasets. Lower is better.", size=10)
    figure.legend(loc="outside lower center", ncols=4, frameon=False, fontsize=8)
    figure.savefig(common.ROOT / "docs/speed.png", dpi=110)


def write_all():
    for write in (against_the_peer, more_time, honesty, techniques, plot):
        write()
