// One response with its evidence: how its reward came about, its criteria, and then its text.
"use strict";

const responseView = (() => {
  const MEANINGS = {
    needed: "Needed: it earns part of the rubric",
    support: "Support: useful, though the rubric does not list it",
    structure: "Structure: a heading or an opening line",
    mixed: "Mixed: a passage that the answer needs only in part",
    filler: "Filler: the answer does not need it",
    repeat: "Repeat: it was said before",
    wrong: "Wrong: false, unsafe or penalised",
  };
  const ROLES = { assistant: "policy", call: "tool call", tool: "tool result, not graded", user: "user, not graded" };
  const SHARES = ["score", "reward", "recall", "precision", "appropriateness"];

  async function render(entry, filter) {
    const evidence = await store.evidenceOf(entry);
    const text = turns(evidence);
    const sought = filter ? store.verdictsOn(filter, entry, evidence) : [];
    const line = (verdict) => criterion(verdict, text, sought.includes(verdict));
    return [
      make("h2", "", entry.id, make("small", "", joined(entry.source, entry.method))),
      tiles(entry),
      alerts(entry, evidence),
      prompt(evidence),
      await rankView.render(entry, evidence),
      evidence.terms.length > 0 && [make("h3", "", "How the reward came about"), formula(evidence.terms), rankView.costs(evidence)],
      table("Criteria", underDimensions(evidence, line)),
      table("Held-out criteria", evidence.heldOut.map(line)),
      make("h3", "", "Response", key(evidence.units)),
      text,
      evidence.notes.filter((note) => !evidence.reasons.includes(note)).map((note) => make("p", "note", note)),
    ];
  }

  function tiles(entry) {
    const tile = (name, value) => make("div", "", term("dt", name), make("dd", "", value));
    const shares = SHARES.filter((name) => entry[name] !== null);
    return make("dl", "tiles", shares.map((name) => tile(name, points(entry[name]))), tile("characters", count(entry.length)));
  }

  function alerts(entry, { dimensions }) {
    const statement = (title, text) => make("p", "bad", make("b", "", title), text);
    const found = dimensions.filter((d) => d.fired).map((d) => statement(`Clause fired in ${d.name}`, d.clause));
    if (entry.reward === null) found.push(statement("Unscored", entry.error));
    return found.length > 0 && make("div", "statements", found);
  }

  function prompt(evidence) {
    const messages = evidence.prompt.map((message) => make("p", "", make("b", "", message.role), message.content));
    return [make("h3", "", "Prompt"), make("div", "prompt", make("div", "", messages))];
  }

  function formula(terms) {
    const shown = terms.map(({ operator, name, value }, i) => make("span", "",
      i > 0 && make("i", "", operator),
      make("span", "term", make("small", "", name), make("b", "", withMinus(String(+value.toFixed(3)))))));
    // A factor's note says what lowers it, and stands beside its cost.
    const notes = terms.filter((t) => t.note && t.operator !== "×").map((t) => make("p", "note", make("b", "", `${t.name}: `), t.note));
    return [make("div", "formula", shown), notes];
  }

  const table = (title, rows) => rows.length > 0 && [make("h3", "", title), make("table", "criteria", make("tbody", "", rows))];
  const reason = (text) => text && make("p", "note", `Judge: ${text}`);

  function underDimensions({ dimensions, verdicts }, line) {
    const placed = new Set(dimensions.flatMap((dimension) => dimension.criteria));
    const others = verdicts.filter((_, i) => !placed.has(i)).map(line);
    const rows = dimensions.flatMap((dimension) => [
      make("tr", "dimension",
        make("td", "", make("b", "", dimension.name + (dimension.critical ? " (critical)" : "")),
          dimension.clause && make("p", "note", `Fails if: ${dimension.clause}`), reason(dimension.reason)),
        make("td"),
        make("td", dimension.fired ? "bad" : "", dimension.fired ? "clause fired" : `${points(dimension.value)}% earned`)),
      ...dimension.criteria.filter((i) => verdicts[i]).map((i) => line(verdicts[i])),
    ]);
    return [...others, ...rows];
  }

  // Pointing at it marks all of its units. Each click goes to the next one, and leaves them marked.
  function criterion(verdict, text, isSought) {
    const units = verdict.units.flatMap((number) => [...text.querySelectorAll(`[data-unit="${number}"]`)]);
    const size = verdict.units.length;
    const find = units.length > 0 && make("button", "find", size > 1 ? `Find its ${size} units` : "Find its unit");
    const row = make("tr", `${isSought ? "sought" : ""} ${find ? "cites" : ""}`,
      make("td", "", verdict.criterion, find, reason(verdict.reason)),
      make("td", "", make(verdict.text === "voided" ? "s" : "span", "", signed(verdict.weight))),
      make("td", verdict.tone, verdict.text));
    const cite = (on) => units.forEach((unit) => unit.classList.toggle("cited", on));
    let turn = 0;
    row.onmouseenter = () => cite(true);
    row.onmouseleave = () => cite(false);
    row.onclick = () => {
      for (const unit of text.querySelectorAll(".unit")) unit.classList.toggle("found", units.includes(unit));
      units[turn++ % units.length]?.focus();
    };
    return row;
  }

  function key(units) {
    const used = Object.keys(MEANINGS).filter((label) => units.some((unit) => unit.label === label));
    return make("span", "key", used.map((label) => Object.assign(make("span", `unit ${label}`, label), { title: MEANINGS[label] })));
  }

  function turns(evidence) {
    const text = make("div", "response", evidence.turns.map(({ role, pieces }) => {
      const shown = pieces.map(([piece, number]) => (number === null ? piece : unit(piece, number, evidence)));
      const element = make("div", role && "turn", role && make("b", "", ROLES[role] ?? role), shown);
      element.dataset.role = role;
      return element;
    }));
    // The text is one stop for Tab. The arrow keys go from unit to unit, and Enter to the next one found.
    const units = [...text.querySelectorAll(".unit")];
    if (units.length) units[0].tabIndex = 0;
    text.onkeydown = ({ key, target }) => {
      const found = [...text.querySelectorAll(".found")];
      if (key === "Enter") found[(found.indexOf(target) + 1) % found.length]?.focus();
      else units[units.indexOf(target) + { ArrowRight: 1, ArrowLeft: -1 }[key]]?.focus();
    };
    return text;
  }

  function unit(text, number, evidence) {
    const { label } = evidence.units[number];
    const span = make("span", `unit ${label}`, text);
    span.dataset.unit = number;
    span.tabIndex = -1;
    span.onmouseleave = span.onblur = () => { byId("tip").hidden = true; };
    span.onmouseenter = span.onfocus = () => {
      const cited = evidence.verdicts.filter((verdict) => verdict.units.includes(number));
      showTip(span, [
        make("b", "", MEANINGS[label]),
        rankView.costOfUnit(evidence.units[number], evidence).map((sentence) => make("p", "", sentence)),
        cited.map((v) => make("p", "", `${v.text === "voided" ? "Voided:" : signed(v.weight)} ${v.criterion}`, v.reason && ` Judge: ${v.reason}`)),
      ]);
    };
    return span;
  }

  function showTip(span, content) {
    const tip = byId("tip");
    tip.replaceChildren(make("div", "", content));
    tip.hidden = false;
    tip.style.left = 0;
    const box = span.getBoundingClientRect();
    const below = box.bottom + tip.offsetHeight + 12 < innerHeight;
    tip.style.left = `${Math.max(4, Math.min(box.left, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${below ? box.bottom + 6 : box.top - tip.offsetHeight - 6}px`;
  }

  return { render, prompt, turns, key };
})();
