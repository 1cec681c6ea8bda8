"use strict";

const REFRESH_MS = 2000;
const STALE_MS = 8000;
const MOST_REPLICAS = 50;
const MARKS = { unhealthy: "✖", degraded: "▲", unknown: "?", starting: "…", healthy: "✔" };
const WORST_FIRST = Object.keys(MARKS);

const chosen = new Map(); // components that the reader opened or closed
const drawn = new Map(); // what each section last showed
let answeredAt = null;
let failure = "";

// Strings become text nodes, so nothing from the cluster is ever read as markup.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

const text = (content, className = "") => make("span", className, content);
const state = (name) => text(`${MARKS[name]} ${name}`, `state ${name}`);
const worstFirst = (items) => [...items].sort((a, b) => WORST_FIRST.indexOf(a.state) - WORST_FIRST.indexOf(b.state));

// A section that has not changed is left alone, so that selections and focus survive.
function draw(id, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(id) !== key) {
    drawn.set(id, key);
    document.getElementById(id).replaceChildren(...build(data).filter(Boolean));
  }
}

function verdict({ overall, subject, culprits, notes }) {
  document.getElementById("verdict").className = overall;
  return [
    make("h1", "", `The ${subject} is `, state(overall)),
    ...culprits.map((each) => make("p", "", text(each.name, "name"), `: ${each.message}`)),
    ...notes.map((note) => make("p", "faint", `Note: ${note}`)),
  ];
}

function replica(each) {
  const evidence = text(each.evidence === "none" ? "no evidence" : `by ${each.evidence}`, "faint");
  return make("div", "row replica", text(each.name), state(each.state), evidence, text(each.message));
}

function component(each) {
  const facts = { Reason: each.reason !== "ok" && each.reason, Breaks: each.impact, Try: each.advice };
  const known = Object.entries(facts).filter(([, value]) => value);
  const hidden = each.replicas.length - MOST_REPLICAS;
  const summary = make("summary", "", text(each.name, "name"), state(each.state), text(each.message));
  const particulars = make(
    "div",
    "particulars",
    known.length && make("dl", "", ...known.flatMap(([key, value]) => [make("dt", "", key), make("dd", "", value)])),
    ...worstFirst(each.replicas).slice(0, MOST_REPLICAS).map(replica),
    hidden > 0 && make("p", "faint", `and ${hidden} more`),
    !each.replicas.length && make("p", "faint", "Its replicas cannot be seen from here."),
  );
  const details = make("details", "", summary, particulars);
  details.open = chosen.get(each.name) ?? each.state !== "healthy";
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
    report.troubled_count === 0 && make("div", "row faint", "No node is in trouble."),
  ];
}

function changes(list) {
  const row = (each) => make(
    "div",
    "row change",
    text(new Date(each.time).toLocaleString(), "faint"),
    text(each.component),
    state(each.state),
    text(`was ${each.previous}; ${each.reason === "ok" ? "" : `${each.reason}: `}${each.message}`),
  );
  return [make("h2", "", "Recent changes"), ...list.map(row), !list.length && make("div", "row faint", "None since kubevitals started.")];
}

function show(status) {
  const all = status.components;
  const culprits = worstFirst(all.filter((each) => each.state !== "healthy"));
  const subject = all.length && all.every((each) => each.kind === "node") ? "kubelet" : "control plane";
  document.title = `${MARKS[status.state]} ${status.state} · kubevitals`;
  draw("verdict", { overall: status.state, subject, culprits, notes: status.notes }, verdict);
  draw("components", all, (list) => [make("h2", "", "Components"), ...list.map(component)]);
  draw("stores", all.filter((each) => each.resources), stores);
  draw("nodes", status.nodes ?? null, nodes);
  draw("changes", status.changes, changes);
  document.getElementById("updated").textContent = `as of ${new Date(status.time).toLocaleTimeString()}`;
}

function showStaleness() {
  const age = answeredAt === null ? null : Date.now() - answeredAt;
  const stale = age === null ? Boolean(failure) : age > STALE_MS;
  const banner = document.getElementById("stale");
  banner.hidden = !stale;
  document.body.classList.toggle("is-stale", stale);
  if (stale) {
    const since = age === null ? "No data yet" : `Stale: this is how things stood at ${new Date(answeredAt).toLocaleTimeString()}`;
    const message = `${since}. ${failure || "Asking again…"}`;
    if (banner.textContent !== message) banner.textContent = message;
    document.title = "stale · kubevitals";
  }
}

async function refresh() {
  try {
    // Built from the path alone: fetch refuses a URL that carries the reader's password.
    const url = new URL("api/status", location.origin + location.pathname);
    const reply = await fetch(url, { signal: AbortSignal.timeout(STALE_MS) });
    if (reply.ok) {
      show(await reply.json());
      [answeredAt, failure] = [Date.now(), ""];
    } else {
      failure = `kubevitals says: ${(await reply.text()).slice(0, 200)}`;
    }
  } catch {
    failure = "kubevitals does not answer.";
  }
  showStaleness();
  setTimeout(refresh, REFRESH_MS);
}

setInterval(showStaleness, 1000);
refresh();
