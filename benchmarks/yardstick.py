"""The whole default run against a plain script: Optuna, then AutoGluon's bags of the winners."""

import sys
from functools import partial
from statistics import geometric_mean

from benchmarks import accuracy, common, datasets
from benchmarks.peers import automl, plain


def script(entry):
    search = partial(plain.search, entry, common.cache_folder("optuna"))
    found = common.once(f"yardstick/{entry.name}/plain_search", search, peer="optuna")
    models = {plain.MODELS[spec]: params for spec, params in found["winners"].items()}
    bag = partial(accuracy.peer_run, partial(automl.bagged, models), entry, None)
    return found | common.once(f"yardstick/{entry.name}/plain_fit", bag, peer="optuna")


def main(names=()):
    rows = [["Dataset", "The script's search and fit, s", "ml4ray, s", "Sooner by", "Test loss"]]
    results, ratios = [], []
    for name in names or datasets.DATASETS:
        if not (common.measuring or common.recorded(f"yardstick/{name}/plain_fit")):
            continue
        theirs = script(datasets.DATASETS[name])
        results.append(ours := accuracy.measure(name, "tuned_ensemble/none/0"))
        speed = (theirs["search_seconds"] + theirs["seconds"]) / ours["seconds"]
        ratios.append((speed, loss := ours["loss"] / theirs["loss"]))
        capped = " (capped)" * theirs["capped"]
        times = f"{theirs['search_seconds']:.0f}{capped} + {theirs['seconds']:.0f}"
        cells = times, f"{ours['seconds']:.0f}", f"{speed:.1f}x", common.change(loss)
        rows.append([datasets.starred(name), *cells])
    speed, loss = map(geometric_mean, zip(*ratios, strict=True))
    rows.append(["**Geometric mean**", "", "", f"**{speed:.1f}x**", f"**{common.change(loss)}**"])
    common.write_section("script", common.markdown(rows), results)


if __name__ == "__main__":
    main(sys.argv[1:])
