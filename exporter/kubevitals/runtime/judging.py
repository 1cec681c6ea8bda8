"""Runs every check's rules, and puts their results together. No I/O."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from msgspec.structs import replace

from kubevitals.core import limits
from kubevitals.core.causes import with_causes
from kubevitals.core.check import Check
from kubevitals.core.context import RuleContext
from kubevitals.core.evidence import unknown
from kubevitals.core.facts import Facts
from kubevitals.core.history import VerdictHistory
from kubevitals.core.plan import Component, Note, Unjudged
from kubevitals.core.reasons import Reason
from kubevitals.core.states import Kind, State
from kubevitals.core.summary import advice_for, names_of, verdict_of
from kubevitals.core.text import clean, some
from kubevitals.core.verdicts import (
    Concern,
    NodeReport,
    NotChecked,
    Result,
    Risk,
    Snapshot,
    Verdict,
    Versions,
)
from kubevitals.runtime.planning import bug

ResultT = TypeVar("ResultT")
_KINDS = list(Kind)


def judge(checks: Sequence[Check], facts: Facts, history: VerdictHistory) -> Snapshot:
    context = RuleContext(facts)
    others: list[Result] = [*facts.plan.notes]
    for check in checks:
        for component in facts.plan.by_check.get(check.name, ()):
            for result in _results(check, component, context):
                if isinstance(result, Verdict):
                    context.verdicts[result.name] = result
                elif isinstance(result, Concern):
                    _apply(result, context.verdicts)
                else:
                    others.append(result)
    verdicts = [history.with_since(verdict, facts.wall_time) for verdict in context.verdicts.values()]
    components = {component.name: component for component in facts.plan.components}
    verdicts = with_causes(verdicts, components, history.failing_since(verdicts, facts.wall_time))
    return _snapshot(sorted(verdicts, key=lambda verdict: _KINDS.index(verdict.kind)), others, facts)


def _results(check: Check, component: Component, context: RuleContext) -> list[Result]:
    """A bug in one check makes its component unknown, and stops no other."""
    facts = context.facts
    if isinstance(component, Unjudged):
        return [verdict_of(component, unknown(component.problem))]
    for status in facts.statuses(component.targets()):
        if status.problem and status.problem.reason is Reason.PROBE_ERROR:
            return [verdict_of(component, unknown(status.problem))]
    try:
        return list(check.judge(component, context))
    except Exception as error:
        return [verdict_of(component, unknown(bug(check, error, facts)))]


def _apply(concern: Concern, verdicts: dict[str, Verdict]) -> None:
    verdict, finding = verdicts.get(concern.component), concern.finding
    if verdict is None:
        return
    # These reasons only point elsewhere, so a finding of the same state says more.
    says_more = finding.state is verdict.state and verdict.reason in (Reason.STORE_DOWN, Reason.UNAUTHORIZED)
    if says_more or finding.state.rank < verdict.state.rank:
        verdicts[verdict.name] = replace(
            verdict,
            state=finding.state,
            reason=finding.reason,
            message=finding.message,
            advice=advice_for(finding),
            breaks=concern.breaks,
            needs=concern.needs,
        )


def _snapshot(verdicts: Sequence[Verdict], others: Sequence[Result], facts: Facts) -> Snapshot:
    def of_type(kind: type[ResultT]) -> list[ResultT]:
        return [result for result in others if isinstance(result, kind)]

    ignore = facts.settings.ignore
    notes = [*of_type(Note), *_blocked_probes(verdicts)]
    return Snapshot(
        time=facts.wall_time,
        made_at=facts.now,
        cluster=clean(facts.settings.cluster_name or facts.setup.name),
        components=tuple(verdicts),
        risks=_soonest_first(risk for risk in of_type(Risk) if risk.kind not in ignore),
        not_checked=tuple(
            {each.name: each for each in of_type(NotChecked) if each.name not in ignore}.values()
        ),
        notes=tuple(dict.fromkeys(clean(note.text, 1000) for note in notes)),
        versions=next((each.counts for each in of_type(Versions)), {}),
        nodes=next(iter(of_type(NodeReport)), None),
    )


def _blocked_probes(verdicts: Iterable[Verdict]) -> Iterator[Note]:
    for verdict in verdicts:
        if blocked := [each for each in verdict.replicas if each.blocked and each.state is State.HEALTHY]:
            yield Note(
                f"The probe of {verdict.name} on {names_of(blocked)} is blocked, perhaps by a firewall. "
                f"It is judged by its {blocked[0].evidence} instead."
            )


def _soonest_first(risks: Iterable[Risk]) -> tuple[Risk, ...]:
    """Past the limit, the rest of a kind become one risk, so that the number of series is bounded."""

    def urgency(risk: Risk) -> tuple[float, str]:
        return math.inf if risk.deadline is None else risk.deadline, risk.subject

    by_kind: dict[str, dict[str, Risk]] = {}
    for risk in sorted(risks, key=urgency):
        by_kind.setdefault(risk.kind, {}).setdefault(risk.subject, risk)
    kept: list[Risk] = []
    for by_subject in by_kind.values():
        found = list(by_subject.values())
        kept += found[: limits.RISKS_OF_A_KIND]
        if rest := found[limits.RISKS_OF_A_KIND :]:
            message = f"{len(rest)} more of this kind: {some((risk.subject for risk in rest), 3)}."
            kept.append(replace(rest[0], subject="others", message=message))
    return tuple(sorted(kept, key=urgency))
