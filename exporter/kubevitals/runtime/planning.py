"""Runs every check's discovery, and applies `ignore` and the limit on targets. No I/O."""

import difflib
import logging
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from kubevitals.core import limits
from kubevitals.core.check import Check
from kubevitals.core.facts import Facts
from kubevitals.core.objects import Query
from kubevitals.core.plan import Component, Note, Plan, Unjudged, warning
from kubevitals.core.reasons import Problem, Reason
from kubevitals.core.settings import Settings

log = logging.getLogger(__name__)


def bug(check: Check, error: Exception, facts: Facts) -> Problem:
    """Logs it once. The exception's own text can hold a secret, so only its type is shown."""
    problem = Problem(Reason.PROBE_ERROR, f"the check {check.name} raised {type(error).__name__}")
    if all(verdict.message != problem.detail for verdict in facts.previous.values()):
        log.error("a check failed", exc_info=error, extra={"check": check.name})
    return problem


def make_plan(checks: Sequence[Check], facts: Facts) -> tuple[Plan, set[Query]]:
    """The plan, and what has to be watched."""
    found: dict[str, tuple[Component, ...]] = {}
    queries: set[Query] = set()
    notes: list[Note] = []
    for check in checks:
        results = _discover(check, facts, Plan(found), queries)
        notes += [each for each in results if isinstance(each, Note)]
        own = {each.name: each for each in results if isinstance(each, Component)}
        # A user's component takes the place of a built-in one with the same name.
        found = {
            name: tuple(each for each in others if each.name not in own) for name, others in found.items()
        }
        found[check.name] = tuple(own.values())
    notes += _unmatched_ignores(checks, Plan(found), facts.settings)
    kept = {
        name: tuple(_not_ignored(components, facts.settings.ignore)) for name, components in found.items()
    }
    return Plan(_within_limit(kept, facts.setup.file_limit), tuple(notes)), queries


def _discover(check: Check, facts: Facts, earlier: Plan, queries: set[Query]) -> list[Component | Note]:
    """A bug in one check makes its components unknown, and stops no other."""
    try:
        queries.update(check.watches(facts))
        return list(check.discover(facts, earlier))
    except Exception as error:
        problem = bug(check, error, facts)
        return [
            _unjudged(each, problem)
            for each in facts.plan.by_check.get(check.name) or [Component(name=check.name)]
        ]


def _unjudged(component: Component, problem: Problem) -> Unjudged:
    return Unjudged(name=component.name, kind=component.kind, impact=component.impact, problem=problem)


def _not_ignored(components: Iterable[Component], ignore: Collection[str]) -> Iterator[Component]:
    for component in components:
        prefix = f"{component.name}/"
        replicas = {name.removeprefix(prefix) for name in ignore if name.startswith(prefix)}
        if component.name not in ignore:
            yield component.without(replicas) if replicas else component


def _unmatched_ignores(checks: Sequence[Check], plan: Plan, settings: Settings) -> Iterator[Note]:
    if not settings.ignore:
        return
    known = {name for check in checks for name in (check.name, *check.component_names, *check.risk_kinds)}
    known |= {each.name for each in plan.components} | {each.name for each in settings.components}
    known |= {f"{each.name}/{replica.name}" for each in plan.components for replica in each.replicas}
    for name in sorted(set(settings.ignore) - known):
        close = difflib.get_close_matches(name, known, 1)
        yield warning(
            f"`ignore` lists {name}, which matches nothing." + (f" Did you mean {close[0]}?" if close else "")
        )


def _within_limit(
    found: Mapping[str, tuple[Component, ...]], file_limit: int | None
) -> dict[str, tuple[Component, ...]]:
    """Refuses the largest components until the rest fit, so that one wide selector cannot stop the others."""
    sizes = {
        each.name: max(len(each.targets()), len(each.replicas))
        for each in Plan(found).components
        if each.replicas
    }
    most, why, refused = limits.TARGETS, "", {}
    if file_limit and file_limit - limits.SPARE_FILES < most:
        most = max(file_limit - limits.SPARE_FILES, file_limit // 4)
        why = f", because kubevitals may open only {file_limit} files; raise its `ulimit -Hn`"
    while sum(sizes.values()) > most:
        largest = max(sizes, key=sizes.__getitem__)
        detail = f"its {sizes.pop(largest)} targets are past the limit of {most}{why}"
        refused[largest] = Problem(Reason.TOO_MANY_TARGETS, detail)
    return {
        check: tuple(
            _unjudged(each, refused[each.name]) if each.name in refused else each for each in components
        )
        for check, components in found.items()
    }
