"""The default strategy against its peers: test error over that of random picks.

python benchmarks/labels.py DATA_FOLDER main|further|other|untouched [FIGURE.png]
"""

import sys
from dataclasses import replace

import numpy as np
from datasets import GROUPS
from matplotlib.figure import Figure
from peers import peers
from protocol import MODELS, OURS, compare, errors_by_name, losses, print_table, ratio, remembered, shown

FIRST_UNTUNED_SPLIT = 6


def run_peers(data, repeats):
    def work():
        return compare(data, peers(data.classes), repeats, extra_budgets=None if repeats == 10 else ())

    return remembered(f"peers-{repeats}", data, work)


def run(data, repeats):
    """Return one comparison of ours and the peers. Their picks are kept when nucal's source changes."""
    theirs = run_peers(data, repeats)
    ours = remembered(f"ours-{repeats}", data, lambda: compare(data, OURS, repeats, random_draws=1))
    errors = np.concatenate([theirs.errors, ours.errors[:, 1:]], axis=1)
    return replace(theirs, strategies=(*theirs.strategies, *OURS), errors=errors)


def summary(title, results, splits=slice(None)):
    columns = [(task, model) for task in MODELS for model in (0, 1)]
    sets = {task: [] for task in MODELS}
    for result in results.values():
        sets[result.task].append({name: e[:, splits] for name, e in errors_by_name(result).items()})
    others = list(peers(None))
    rows = [[name, *(shown(*ratio(sets[t], name, m)) for t, m in columns)] for name in (*OURS, *others)]
    best = [min(others, key=lambda name, t=t, m=m: ratio(sets[t], name, m)[0]) for t, m in columns]
    for name in OURS:
        cells = (shown(*ratio(sets[t], name, m, peer)) for (t, m), peer in zip(columns, best, strict=True))
        rows.append([f"{name}, over the best peer", *cells])
    print_table(title, ["Picks", *(f"{task}, {MODELS[task][model]}" for task, model in columns)], rows)


def by_set(results):
    rows, worse = [], []
    for name, result in results.items():
        errors = [errors_by_name(result)]
        best = min((ratio(errors, peer, 0)[0], peer) for peer in peers(None))
        cells = [f"{ratio(errors, ours, model)[0]:.2f}" for ours in OURS for model in (0, 1)]
        savings = result.labels_saved("nucal, task given", model="ridge")
        needed = "".join(f"{s.relation} {s.random_labels:.0f}" for s in savings if s.budget == 100)
        rows.append([name, *cells, f"{best[0]:.2f} {best[1]}", needed.removeprefix("about ")])
        worse += [[name, ours, *loss] for ours in OURS for loss in losses(result, ours)]
    header = ["Set", "Task, ridge", "Task, other", "No task, ridge", "No task, other", "Best peer, ridge"]
    print_table("Each set", [*header, "Random labels to match 100"], rows)
    print_table("Where the interval lies above random", ["Set", "Picks", "Model", "Budget", "Ratio"], worse)


def draw(results, path):
    figure = Figure(figsize=(13, 5.2), layout="constrained")
    for place, (name, result) in enumerate(results.items(), 1):
        axes, errors = figure.add_subplot(2, -(-len(results) // 2), place), errors_by_name(result)
        for strategy in result.strategies[1:]:
            style = {"color": "0.75", "linewidth": 1, "label": "each peer"}
            if strategy in OURS:
                style = {"color": f"C{list(OURS).index(strategy)}", "marker": "o", "label": strategy}
            axes.plot(
                result.budgets, errors[strategy][0].mean(axis=0) / errors["random"][0].mean(axis=0), **style
            )
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set(title=name, xscale="log", ylim=(None, min(axes.get_ylim()[1], 1.3)))
        axes.set_xticks(result.budgets, result.budgets)
        axes.minorticks_off()
    handles = {line.get_label(): line for line in axes.lines if not line.get_label().startswith("_")}
    figure.legend(handles.values(), handles, loc="outside upper center", ncols=3, frameon=False)
    figure.supxlabel("Labels")
    figure.supylabel("Kernel ridge's test error over random's")
    figure.savefig(path, dpi=90)


def main(folder, group, figure=None):
    load, repeats = GROUPS[group]
    results = {data.name: run(data, repeats) for data in load(folder)}
    summary(f"All {repeats} splits", results)
    if repeats > FIRST_UNTUNED_SPLIT:
        summary("Only the splits that were not tuned on", results, slice(FIRST_UNTUNED_SPLIT, None))
    by_set(results)
    if figure:
        draw(results, figure)


if __name__ == "__main__":
    main(*sys.argv[1:])
