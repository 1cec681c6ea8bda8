"use strict";

const MOST_REPLICAS = 50;
const chosen = new Map(); // components that the reader opened or closed
const worstFirst = (items) => [...items].sort((a, b) => WORST_FIRST.indexOf(a.state) - WORST_FIRST.indexOf(b.state));

function cause(each) {
  return make(
    "div",
    "cause",
    make("p", "", "Cause: ", text(each.name, "name"), `: ${each.message}`),
    each.symptoms.length && make("p", "faint", `Symptoms: ${each.symptoms.join(", ")}`),
  );
}

function verdict({ overall, subject, causes, notes }) {
  document.getElementById("verdict").className = overall;
  return [
    make("h1", "", `The ${subject} is `, state(overall)),
    ...causes.map(cause),
    ...notes.map((note) => (note.startsWith("Warning") ? make("p", "", note) : make("p", "faint", `Note: ${note}`))),
  ];
}

function risks(list) {
  const row = (each) => make(
    "div",
    "row pair",
    make("div", "", text(each.subject, "name"), make("div", "faint", each.kind)),
    make("div", "", each.message, each.deadline && ` Deadline: ${when(each.deadline)}.`, make("div", "faint", `Next step: ${each.advice}`)),
  );
  return list.length ? [make("h2", "", "Risks"), ...list.map(row)] : [];
}

function notChecked(list) {
  const row = (each) => make("div", "row pair", text(each.name, "name"), text(each.message));
  return list.length ? [make("h2", "", "Not checked"), ...list.map(row)] : [];
}

function replica(each) {
  const evidence = text(each.evidence === "none" ? "no evidence" : `by ${each.evidence}`, "faint");
  return make("div", "row replica", text(each.name), state(each.state), evidence, text(each.message));
}

function component(each) {
  const facts = {
    Reason: each.reason !== "ok" && each.reason,
    "Caused by": each.caused_by,
    Since: each.since && when(each.since),
    Impact: each.impact,
    "Next step": !each.caused_by && each.advice,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  const hidden = each.replicas.length - MOST_REPLICAS;
  const summary = make("summary", "", text(each.name, "name"), state(each.state), text(each.message));
  const particulars = make(
    "div",
    "particulars",
    known.length && make("dl", "", ...known.flatMap(([key, value]) => [make("dt", "", key), make("dd", "", value)])),
    ...worstFirst(each.replicas).slice(0, MOST_REPLICAS).map(replica),
    hidden > 0 && make("p", "faint", `and ${hidden} more`),
  );
  const details = make("details", "", summary, particulars);
  details.open = chosen.get(each.name) ?? (each.state !== "healthy" && !each.caused_by);
  summary.addEventListener("click", () => chosen.set(each.name, !details.open));
  return details;
}

function stores(list) {
  const holds = (each) => each.resources.join(", ") || (each.name === "etcd-main" ? "everything else" : "not known");
  const row = (each) => make("div", "row pair", text(holds(each)), make("span", "", `${each.name} `, state(each.state)));
  return list.length ? [make("h2", "", "Where resources are stored"), ...[...list].reverse().map(row)] : [];
}

function nodes(report) {
  if (!report) return [];
  const hidden = report.troubled_count - report.troubled.length;
  return [
    make("h2", "", `Nodes: ${report.message}`),
    ...report.troubled.map((each) => make("div", "row pair", text(each.name, "name"), text(each.message))),
    hidden > 0 && make("p", "faint", `and ${hidden} more`),
    report.troubled_count === 0 && make("div", "row faint", "No node has a problem."),
  ];
}

function changes(list) {
  const row = (each) => make(
    "div",
    "row change",
    text(when(each.time), "faint"),
    text(each.component),
    state(each.state),
    text(`was ${each.previous}; ${each.reason === "ok" ? "" : `${each.reason}: `}${each.message}`),
  );
  return [make("h2", "", "Recent changes"), ...list.map(row), !list.length && make("div", "row faint", "None since kubevitals started.")];
}

function show(status) {
  const all = status.components;
  const causes = status.causes.map((name) => ({
    name,
    message: all.find((each) => each.name === name).message,
    symptoms: all.filter((each) => each.caused_by === name).map((each) => each.name),
  }));
  const isAgent = all.length && all.every((each) => each.kind === "node");
  const subject = isAgent ? "kubelet" : `cluster ${status.cluster}`.trim();
  document.title = `${MARKS[status.state]} ${status.state} · kubevitals`;
  draw("verdict", { overall: status.state, subject, causes, notes: status.notes }, verdict);
  draw("risks", status.risks, risks);
  draw("components", all, (list) => [make("h2", "", "Components"), ...list.map(component)]);
  draw("not-checked", status.not_checked, notChecked);
  draw("stores", all.filter((each) => each.resources), stores);
  draw("nodes", status.nodes ?? null, nodes);
  draw("changes", status.changes, changes);
}

refresh("api/status", show);
