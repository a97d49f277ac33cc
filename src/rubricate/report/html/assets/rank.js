// Why a response ranks where it does: how it differs from its rival, and what each fault cost it.
"use strict";

const rankView = (() => {
  const TIED = 1e-6;
  const QUOTED = 3;
  const NONE = { text: "-" };

  function nameOf(entry) {
    const sourcesDiffer = store.groupOf(entry).some((other) => other.source !== entry.source);
    return joined(sourcesDiffer && entry.source, entry.id);
  }

  // The judge's words about the response as a whole. Those about a criterion stand beside it.
  const saidOf = ({ notes, reasons }) => notes.filter((note) => reasons.includes(note)).join(" ");

  // The rows of a table with a column for each response. `cellsOf` gives one's [name, cell] pairs.
  function rowsOf(evidence, cellsOf) {
    const columns = evidence.map((own) => new Map(cellsOf(own)));
    return [...new Set(columns.flatMap((column) => [...column.keys()]))].map((name) => {
      const cells = columns.map((column) => column.get(name) ?? NONE);
      return { name, cells, differs: new Set(cells.map((cell) => cell.kind ?? cell.text)).size > 1 };
    });
  }

  // All that can set responses apart: the terms of the formula, the judge's words and its verdicts.
  function lines(evidence) {
    const verdict = (prefix) => (v) => [`${prefix}${signed(v.weight)} ${v.criterion}`, { ...v, kind: `${v.tone} ${v.level}` }];
    const clause = (d) => [`Clause of ${d.name}: ${d.clause}`, d.fired ? { text: "fired", tone: "bad" } : { text: "not fired" }];
    const named = ({ operator, name }) => ("×−".includes(operator || " ") ? `${operator} ${name}` : name);
    return {
      terms: rowsOf(evidence, ({ terms, parts }) => [
        ...("merit" in parts ? [["merit", { text: points(parts.merit) }]] : []),
        ...terms.slice(0, -1).map((t) => [named(t), { text: withMinus(String(+t.value.toFixed(3))) }]),
      ]),
      reasons: rowsOf(evidence, (own) => (saidOf(own) ? [["The judge", { text: saidOf(own) }]] : [])),
      verdicts: rowsOf(evidence, (own) => [
        ...own.dimensions.filter((d) => d.clause).map(clause),
        ...own.verdicts.map(verdict("")),
        ...own.heldOut.map(verdict("Held out: ")),
      ]),
    };
  }

  // The best response is set against the next best, and any other against the best.
  async function render(entry, evidence) {
    const group = store.groupOf(entry);
    const scored = group.filter((other) => store.worth(other) !== null);
    const compare = (text, beside = "") => address.link({ at: "responses", response: entry.number, compare: 1, beside }, text);
    const all = group.length > 1 && compare(`Compare the ${count(group.length)} responses to this prompt`);
    const said = saidOf(evidence) && make("p", "", "The judge: ", make("q", "", saidOf(evidence)));
    const rival = scored.includes(entry) && scored.find((other) => other !== entry);
    if (!rival) return make("div", "rank", said, all && make("p", "", all));

    const leadOver = (other) => store.worth(entry) - store.worth(other);
    const place = 1 + scored.filter((other) => leadOver(other) < -TIED).length;
    const ties = scored.filter((other) => Math.abs(leadOver(other)) <= TIED).length - 1;
    const lead = leadOver(rival);
    const gap = Math.abs(lead) <= TIED ? "level with" : `${exactPoints(Math.abs(lead))} points ${lead > 0 ? "ahead of" : "behind"}`;
    const { terms, reasons, verdicts } = lines([evidence, await store.evidenceOf(rival)]);
    // An evaluation's score comes from the criteria alone.
    const apart = [...(entry.score === null ? [...reasons, ...terms] : []), ...verdicts].filter(({ differs }) => differs);
    const others = evidence.parts.compared_with;
    return make("div", "rank",
      make("h3", "", `Why it ranks ${place} of ${count(scored.length)}${ties ? `, tied with ${count(ties)} more` : ""}`),
      make("p", "", `Its ${entry.score === null ? "reward" : "score"} is ${gap} `,
        address.link({ at: "responses", response: rival.number }, nameOf(rival)), ".",
        others && ` The judge read it beside ${count(others)} more.`),
      !apart.includes(reasons[0]) && said,
      apart.length > 0 && make("table", "",
        make("thead", "", make("tr", "", ["Where they differ", "this one", nameOf(rival)].map((name) => make("th", "", name)))),
        make("tbody", "", apart.map(({ name, cells }) => make("tr", "", term("td", name), cells.map(({ text, tone }) => make("td", tone, text)))))),
      others && !said && make("p", "note", "Score with --reasons to read why the judge rated it so."),
      make("p", "", all, group.length > 2 && [" · ", compare("Compare these two", rival.number)]));
  }

  // Each factor takes its share of what the earlier ones left. The order is that of the units'
  // costs: the rating and the criteria, then waste, and then the faults, here the gravest first.
  function costs(evidence) {
    const { terms, parts } = evidence;
    const order = (t) => ({ earned: -2, concision: -1 })[t.name] ?? t.value;
    const factors = d3.sort(terms.filter((t) => t.operator === "×"), order);
    if (parts.voided) {
      const unvoided = parts.earned + parts.voided;
      factors.splice(0, 1, { ...factors[0], value: unvoided }, { name: "clauses", value: parts.earned / unvoided, note: "criteria that a failure clause voids" });
    }
    let left = 1;
    const row = (name, note, cost, share) => make("tr", "",
      make("td", "", make("b", "", name), note && `: ${note}`, culprits(name, evidence).map((text) => make("p", "note", make("q", "", text)))),
      make("td", "", exactPoints(cost), share && make("small", "", share)));
    const rows = factors.filter((t) => t.value < 0.9995).map(({ name, note, value }, i) => {
      const cost = left * (1 - value);
      left *= value;
      // A slight factor of a reward that is already low would be shown as a cost of 0.0.
      return (cost >= 0.0005 || value < 0.99) && row(name, note, cost, i > 0 && `${points(1 - value)}% of what was left`);
    }).filter(Boolean);
    if (factors.length && parts.length_penalty) rows.push(row("length penalty", "", Math.min(left, parts.length_penalty)));
    const headings = make("tr", "", make("th", "", "What lowered it from 100"), make("th", "", "cost"));
    return rows.length > 0 && make("table", "costs", make("thead", "", headings), make("tbody", "", rows));
  }

  // The words of the response, or of the rubric, that lie behind a factor.
  function culprits(name, { turns, units, verdicts, dimensions }) {
    const labelled = (...labels) => turns.flatMap((turn) => turn.pieces).filter(([, n]) => labels.includes(units[n]?.label)).map(([text]) => text);
    const missedAdvice = (dimension) => {
      const members = dimension.criteria.map((i) => verdicts[i]).filter(Boolean);
      return members.filter((v) => !v.met && v.weight > 0 && v.weight === d3.max(members, (m) => m.weight)).map((v) => v.criterion);
    };
    const found = {
      clauses: dimensions.filter((d) => d.fired).map((d) => d.clause),
      correctness: labelled("wrong"),
      concision: labelled("filler", "repeat", "wrong"),
      penalties: verdicts.filter((v) => v.met && v.weight < 0).map((v) => v.criterion),
      critical: dimensions.filter((d) => d.critical).flatMap((d) => (d.fired ? [d.clause] : missedAdvice(d))),
    }[name] ?? [];
    return found.slice(0, QUOTED).map((text) => (text.length > 160 ? `${text.slice(0, 159)}…` : text));
  }

  // A unit's own cost comes out of `earned`, which a wrong unit may already have lowered.
  function costOfUnit({ label, cost }, { parts, dimensions }) {
    const share = parts.earned ? `, which is ${points(cost / parts.earned)}% of what the response had earned` : "";
    const voided = parts.voided ? `, and voided criteria worth ${exactPoints(parts.voided)} points` : "";
    return [
      cost >= 0.0005 ? `It costs ${exactPoints(cost)} points of reward${share}.` : cost > 0 && `It costs under 0.1 points of reward${share}.`,
      label === "wrong" && dimensions.some((d) => d.fired) && `A failure clause fired${voided}.`,
      label === "wrong" && "merit" in parts && `The judge's merit, ${points(parts.merit)} of 100, may charge for it too.`,
    ].filter(Boolean);
  }

  return { render, lines, costs, costOfUnit, nameOf };
})();
