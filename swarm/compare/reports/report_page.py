"""A comparison as a page: who wins on what, the cases that failed and why, and then the figures."""

from collections.abc import Iterable, Iterator, Sequence

from swarm.compare.reports import tables
from swarm.compare.reports.report import Comparison
from swarm.compare.reports.standings import Standing
from swarm.compare.reports.wording import SURENESS, evidence, figure, meaning, verb
from swarm.compare.trials import Trial
from swarm.explain import drawing
from swarm.explain.amounts import SCRIPTED, counted
from swarm.explain.changes import short
from swarm.explain.markup import Markup, asset, document, fold, folded, soft, tag

_OPEN_UP_TO = 12  # failed cases; the rest are folded
_ACROSS = 3  # modes that fit side by side on a phone
_REASONS = 3  # of one run; its own page has them all
_REASON_CHARS = 200


def page(comparison: Comparison) -> str:
    title = " against ".join(comparison.modes)
    plain = [trial for trial in comparison.trials if trial.key.scale == 1 and not trial.key.fault]
    faulted = [trial for trial in comparison.trials if trial.key.fault]
    scaled = [trial for trial in comparison.trials if trial.key.scale != 1]
    return document(
        title,
        _opening(comparison, title, len({trial.key.case for trial in plain if not trial.passed})),
        _section(tables.per_run(comparison), explained=True),
        _cases(comparison, plain),
        tag("div", _section(tables.failures(comparison)), _section(tables.kinds(comparison)), class_="pair"),
        _section(tables.differences(comparison)),
        _section(tables.recovery(comparison), _fold("Each run with a fault", comparison, faulted), explained=True),
        _section(tables.sweep(comparison), _plot(comparison), _fold("Each run on another budget", comparison, scaled)),
        style=asset("report.css", "swarm.compare.reports"),
    )


def _opening(comparison: Comparison, title: str, failing: int) -> Markup:
    """A scripted model changes what any win means, so that note stands above them."""
    cautions = comparison.cautions
    count, *others = (note for note in comparison.notes if note not in cautions)
    above = [count, *(note for note in others if note == SCRIPTED)]
    below = [note for note in others if note != SCRIPTED]
    if comparison.standings:
        title = "Cut short, so there is no winner yet" if comparison.not_run else "Who wins on what"
        below.append(SURENESS)
    failed = tag("a", f"{counted(failing, 'case')} failed in some run", href="#cases") if failing else None
    return tag(
        "section",
        tag("h1", title),
        (tag("p", caution, class_="caution") for caution in cautions),
        tag("p", comparison.about) if comparison.about else None,
        soft(" ".join(above), " ", failed),
        tag("div", (_standing(each, bool(comparison.not_run)) for each in comparison.standings), class_="standings"),
        (tag("p", note, class_="soft small") for note in below),
    )


def _standing(standing: Standing, is_cut_short: bool) -> Markup:
    lines = []
    for win in standing.wins:
        claim = (tag("b", win.winner), f" {verb(is_cut_short)} ", tag("b", win.measure), " ", tag("i", win.sureness))
        lines.append(tag("div", tag("p", claim), tag("p", evidence(win), class_="soft small"), class_="win"))
    if standing.unclear:
        lines.append(soft(f"No clear difference in {', '.join(standing.unclear)}."))
    return tag("div", tag("h3", " against ".join(standing.modes)), lines or tag("p", "They share no finished case."))


def _section(table: tables.Table, *after: object, explained: bool = False) -> Markup | None:
    if not table.rows:
        return None
    rows = []
    for name, *cells in table.rows:
        explanation = tag("small", meaning(name)) if explained and meaning(name) else None
        rows.append(tag("tr", tag("th", name, explanation, scope="row"), map(_figure, cells, table.header[1:])))
    caption = tag("p", table.caption, class_="soft small") if table.caption else None
    kind = "figures many" if len(table.header) > _ACROSS + 1 else "figures"
    grid = tag("table", _header(table.header), rows, class_=kind)
    return tag("section", tag("h2", table.title), caption, grid, after)


def _header(names: Iterable[str]) -> Markup:
    return tag("tr", (tag("th", name, scope="col") for name in names), class_="header")


def _figure(cell: str, mode: str) -> Markup:
    """What is in brackets is set apart, so that it can take a line of its own."""
    value, bracket, rest = cell.partition("(")
    aside = tag("span", bracket, rest, class_="aside") if bracket else None
    return tag("td", tag("span", value, aside), data_mode=mode)


def _plot(comparison: Comparison) -> Markup | None:
    cost = tables.cost_of(comparison)
    lines = []
    for mode in comparison.modes:
        if points := [point for point in comparison.sweep if point["mode"] == mode]:
            spans = [(point["low"], point["high"]) for point in points]
            lines.append(drawing.Series(mode, [(point[cost], point["success"]) for point in points], spans=spans))
    if not lines:
        return None
    chart = drawing.chart(lines, f"{cost} per run", lambda x: figure(cost, x))
    return tag("div", tag("h3", "Success against cost, with 95% intervals"), chart)


def _cases(comparison: Comparison, trials: Sequence[Trial]) -> Markup:
    failing = list(dict.fromkeys(trial.key.case for trial in trials if not trial.passed))
    first = set(failing[:_OPEN_UP_TO])
    later = set(failing[_OPEN_UP_TO:])
    passing = {trial.key.case for trial in trials} - first - later

    def of(cases: set[str]) -> list[Trial]:
        return [trial for trial in trials if trial.key.case in cases]

    about = "failed in some run. Each link opens that run, with what its models were sent."
    return tag(
        "section",
        tag("h2", "Cases"),
        tag("p", f"{counted(len(failing), 'case')} {about}", class_="soft small"),
        _runs(comparison, of(first)) if first else None,
        _fold(f"{len(later):,} more that failed", comparison, of(later)),
        _fold(f"{counted(len(passing), 'case')} that passed every run", comparison, of(passing)),
        id="cases",
    )


def _fold(title: str, comparison: Comparison, trials: Sequence[Trial]) -> Markup | None:
    return fold(title, _runs(comparison, trials)) if trials else None


def _runs(comparison: Comparison, trials: Sequence[Trial]) -> Markup:
    """A row for each case of these trials, and a column for each mode."""
    cells: dict[tuple[str, str], list[Trial]] = {}
    for trial in trials:
        cells.setdefault((trial.key.case, trial.key.mode), []).append(trial)
    rows = []
    for case in comparison.cases:
        by_mode = {mode: cells.get((case.id, mode), []) for mode in comparison.modes}
        if any(by_mode.values()):
            name = tag("th", tag("b", case.id, dir="auto"), folded(case.title, 120), scope="row")
            runs = (tag("td", tag("div", _marks(each) if each else "–"), data_mode=m) for m, each in by_mode.items())
            rows.append(tag("tr", name, runs))
    return tag("table", _header(["case", *comparison.modes]), rows, class_="cases")


def _marks(trials: Sequence[Trial]) -> Iterator[Markup]:
    """Runs that came to the same stand on one line. The first link says what that was."""
    alike: dict[str, list[Trial]] = {}
    for trial in trials:
        alike.setdefault(_outcome(trial), []).append(trial)
    for words, (first, *others) in alike.items():
        more = ((" ", _link(trial, f"run\u00a0{trial.key.repeat + 1}")) for trial in others)
        yield tag("p", _link(first, words), (" ", tag("span", "also", more, class_="aside")) if others else None)


def _outcome(trial: Trial) -> str:
    key = trial.key
    words = "✓ " if trial.passed else "✗ "
    if key.fault:
        words += f"fault in {key.fault}{', never struck' if trial.fault_missed else ''}: "
    elif key.scale != 1:
        words += f"at {key.scale:g}×: "
    if trial.passed:
        return words + "passed"
    words += "; ".join(short(text, _REASON_CHARS) for text in trial.failures[:_REASONS])
    if len(trial.failures) > _REASONS:
        words += f"; and {len(trial.failures) - _REASONS:,} more"
    if trial.stopped_by:
        words += f" (stopped by {trial.stopped_by})"
    if trial.real_errors:
        words += f" (after a real error: {short(trial.real_errors[-1].text, _REASON_CHARS)})"
    return words


def _link(trial: Trial, words: str) -> Markup:
    return tag("a", words, href=f"traces/{trial.run_id}.html", class_="pass" if trial.passed else "fail")
