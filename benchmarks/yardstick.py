"""ml4ray and its peers, one after another on the same cores, training rows and test rows.

Each result is recorded as it is measured, so an interrupted command continues.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import joblib
import numpy as np

from benchmarks import common, datasets, overhead
from benchmarks.peers import automl, plain
from ml4ray import fit_pipeline, load
from ml4ray.distributed.session import ray_session

SEEDS = (0, 1, 2)
# The contenders in which ml4ray has no part, and their packages.
PEERS = {"flaml": "flaml", "autogluon": "autogluon.tabular"}
NAMES = datasets.TUNED_ON + datasets.UNTOUCHED
SIDE_BY_SIDE = "yardstick/credit/side_by_side"


def final_fit(entry, winners, *settings):
    """The one final fit that judges every search: five bag folds on all rows, then a blend."""
    train, test = datasets.load(entry)
    config = common.config_for(
        entry, "untuned_ensemble", "engine.refit_full=false", "engine.calibrate=false", *settings
    )
    return common.test_loss(entry, fit_pipeline(train, entry.target, config, winners=winners), test)


def plain_script(entry):
    search = common.once(
        f"yardstick/{entry.name}/plain_search",
        lambda: plain.search(entry, common.cache_folder("optuna")),
        peer="optuna",
    )
    return {"search_seconds": search["search_seconds"], "capped": search["capped"]} | final_fit(
        entry, search["winners"]
    )


def ml4ray_search(entry, *settings, seed=0):
    start = time.perf_counter()
    with ray_session():
        up = time.perf_counter() - start
        config = common.config_for(entry, "tuned_ensemble", *settings, seed=seed)
        search = common.search_only(entry, config)
    return {
        "search_seconds": search.seconds,
        "cold_seconds": search.seconds + up,
        "busy": search.busy,
        "winners": search.winners,
    }


def judge(name, contender):
    """Add its winners' loss to a recorded search. This is not timed, so several run at once."""
    result = common.recorded(f"yardstick/{name}/{contender}")
    if result and "loss" not in result and common.is_current(result):
        loss = final_fit(datasets.DATASETS[name], result["winners"], "execution.max_cpus=1")
        common.record(f"yardstick/{name}/{contender}", result | loss)


def side_by_side(entry):
    """Repeat both searches back to back, as the recorded times may be from another day."""
    with tempfile.TemporaryDirectory() as folder:
        script = plain.search(entry, Path(folder))["search_seconds"]
    with ray_session():
        ours = common.search_only(entry, common.config_for(entry, "tuned_ensemble")).seconds
    return {"plain": script, "ml4ray": ours}


def ml4ray_command(entry):
    """The whole command, start-up included, in a quarter of the time that the peers get."""
    preset, limit = ("large_dataset", 300) if entry.name == "flights" else ("tuned_ensemble", 60)
    settings = [part for setting in common.settings_for(entry) for part in ("--set", setting)]
    with tempfile.TemporaryDirectory() as out:
        options = [
            "--label",
            entry.target,
            "--out",
            out,
            "--preset",
            preset,
            "--time-limit",
            str(limit),
        ]
        start = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "ml4ray", "fit", datasets.files(entry)[0], *options, *settings],
            check=True,
        )
        seconds = time.perf_counter() - start
        return {"seconds": seconds, "limit": limit} | common.test_loss(
            entry, load(out), datasets.load(entry)[1]
        )


def timed_peer(peer, entry):
    start = time.perf_counter()
    predicted = peer(entry, 1200 if entry.name == "flights" else 240)
    losses = common.row_losses(entry, datasets.load(entry)[1], predicted)
    return {"seconds": time.perf_counter() - start} | common.summarise(entry, losses)


CONTENDERS = {
    "defaults": lambda entry: final_fit(entry, {}),
    "plain": plain_script,
    **{f"ml4ray_seed{seed}": partial(ml4ray_search, seed=seed) for seed in SEEDS},
    "ml4ray_unpaired": lambda entry: ml4ray_search(entry, common.UNPAIRED),
    "ml4ray_command": ml4ray_command,
    "flaml": lambda entry: timed_peer(automl.flaml, entry),
    "autogluon": lambda entry: timed_peer(automl.autogluon, entry),
}


def change(ratio):
    return f"{ratio - 1:+.2%}"


def starred(name):
    return name + "*" * (name in datasets.UNTOUCHED)


def search_table(results):
    rows = [
        [
            "Dataset",
            "Plain script, s",
            "ml4ray, s (cold)",
            "Sooner by",
            "Cores in fits",
            "Loss against the script",
            "Loss against the defaults",
            "Seeds",
        ]
    ]
    points = {}
    for name, found in results.items():
        ours = [found[key] for key in found if key.startswith("ml4ray_seed")]
        if not (ours and "plain" in found and "defaults" in found):
            continue
        script, defaults = found["plain"], found["defaults"]
        seconds, cold, loss, busy = (
            geometric_mean([r[key] for r in ours])
            for key in ("search_seconds", "cold_seconds", "loss", "busy")
        )
        gaps = np.mean([r["blocks"] for r in ours], axis=0) - defaults["blocks"]
        error = gaps.std(ddof=1) / len(gaps) ** 0.5 / defaults["loss"]
        points[name] = (
            script["search_seconds"] / seconds,
            script["search_seconds"] / cold,
            loss / script["loss"],
            loss / defaults["loss"],
        )
        speed, _, against_script, against_defaults = points[name]
        rows.append(
            [
                starred(name),
                f"{script['search_seconds']:.0f}" + " (capped)" * script["capped"],
                f"{seconds:.1f} ({cold:.1f})",
                "over " * script["capped"] + f"{speed:.1f}x",
                f"{busy:.0%}",
                change(against_script),
                f"{change(against_defaults)} ± {error:.2%}",
                len(ours),
            ]
        )
    if points:
        speed, cold, against_script, against_defaults = map(
            geometric_mean, zip(*points.values(), strict=True)
        )
        rows.append(
            [
                "**Geometric mean**",
                "",
                "",
                f"**{speed:.1f}x** ({cold:.1f}x cold)",
                "",
                f"**{change(against_script)}**",
                f"**{change(against_defaults)}**",
                "",
            ]
        )
        plot(points)
    return common.markdown(rows)


def pairs_table(results):
    gains = {
        name: found["ml4ray_unpaired"]["loss"] / found["ml4ray_seed0"]["loss"]
        for name, found in results.items()
        if {"ml4ray_unpaired", "ml4ray_seed0"} <= found.keys()
    }
    mean = f"**{change(geometric_mean(gains.values()))}**" if gains else ""
    head = ["Switched off", *map(starred, gains), "Geometric mean"]
    return common.markdown([head, ["Column pairs", *map(change, gains.values()), mean]])


def command_table(results):
    rows = [
        [
            "Dataset",
            "ml4ray's limit, s",
            "It took, s",
            "Loss against FLAML",
            "Loss against AutoGluon's search",
        ]
    ]
    ratios = {"flaml": {}, "autogluon": {}}
    for name, found in results.items():
        if ours := found.get("ml4ray_command"):
            for peer in ratios.keys() & found.keys():
                ratios[peer][name] = ours["loss"] / found[peer]["loss"]
            cells = (change(r[name]) if name in r else "not measured" for r in ratios.values())
            rows.append([starred(name), ours["limit"], f"{ours['seconds']:.0f}", *cells])
    means = (f"**{change(geometric_mean(r.values()))}**" if r else "" for r in ratios.values())
    return common.markdown([*rows, ["**Geometric mean**", "", "", *means]])


def plot(points):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.axvline(10, color="grey", linewidth=0.8, linestyle="--")
    for name, (speed, _, against_script, _) in points.items():
        at = speed, 100 * (against_script - 1)
        axes.scatter(*at, color="#2563eb")
        axes.annotate(name, at, xytext=(5, 4), textcoords="offset points")
    axes.set(
        xlabel="Times sooner than the plain script",
        ylabel="Test loss against the script's, %",
        xlim=(0, None),
    )
    axes.margins(0.15)
    figure.savefig(common.ROOT / "docs/speed.png", dpi=110)


def write_tables():
    every = common.all_recorded("yardstick")
    results = {
        name: {c: r for c in CONTENDERS if "loss" in (r := every.get(f"yardstick/{name}/{c}", {}))}
        for name in NAMES
    }

    def of(*contenders):
        return [found[c] for found in results.values() for c in contenders if c in found]

    searches = common.releases(of(*(f"ml4ray_seed{seed}" for seed in SEEDS)))
    others = common.releases(of("defaults", "plain"))
    common.write_section(
        "search",
        f"{search_table(results)}\n\nMeasured with {searches}.\n"
        f"The final fits of the defaults and of the script's winners are by {others}.",
    )
    common.write_section("pairs", pairs_table(results), of("ml4ray_unpaired"))
    common.write_section("command", command_table(results), of("ml4ray_command"))
    check = every[SIDE_BY_SIDE]
    common.write_section(
        "side_by_side",
        f"Repeated back to back on credit, the script took {check['plain']:.0f} s and "
        f"{common.releases([check])} took {check['ml4ray']:.1f} s: "
        f"{check['plain'] / check['ml4ray']:.1f}x.",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--datasets", nargs="*", choices=NAMES, default=NAMES)
    parser.add_argument("--contenders", nargs="*", choices=CONTENDERS, default=CONTENDERS)
    chosen = parser.parse_args()
    for name in chosen.datasets:
        for contender in chosen.contenders:
            measure = partial(CONTENDERS[contender], datasets.DATASETS[name])
            common.once(f"yardstick/{name}/{contender}", measure, peer=PEERS.get(contender))
    joblib.Parallel(-1, batch_size=1)(
        joblib.delayed(judge)(name, contender) for name in NAMES[::-1] for contender in CONTENDERS
    )
    common.once(SIDE_BY_SIDE, partial(side_by_side, datasets.DATASETS["credit"]))
    write_tables()
    overhead.main()


if __name__ == "__main__":
    main()
