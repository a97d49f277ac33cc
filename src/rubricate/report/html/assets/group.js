// The responses to one prompt side by side, the best first.
"use strict";

const groupView = (() => {
  const MOST = 32;
  const nameOf = (verdict) => `${signed(verdict.weight)} ${verdict.criterion}`;

  async function render(selected) {
    const group = d3.sort(store.groupOf(selected), (entry) => -(entry.score ?? entry.reward ?? -Infinity));
    const entries = group.filter((entry, place) => place < MOST || entry === selected);
    const evidence = await Promise.all(entries.map(store.evidenceOf));
    const row = (heading, cellOf) => make("tr", "", heading, entries.map((entry, i) => cellOf(entry, evidence[i])));
    const figure = (name, textOf) => row(term("th", name), (entry, own) => make("td", "", textOf(entry, own) ?? "-"));
    const share = (name) => entries.some((e) => e[name] !== null) && figure(name, (e) => (e[name] === null ? null : points(e[name])));
    const mean = d3.mean(group, (entry) => entry.reward);
    const factors = new Set(evidence.flatMap(({ terms }) => terms.filter((t) => t.operator === "×").map((t) => t.name)));
    const { separating, agreed } = criteria(evidence);
    const verdictRow = (name) => row(make("th", "", name), (_, { verdicts }) => {
      const verdict = verdicts.find((other) => nameOf(other) === name);
      return verdict ? responseView.outcome(verdict) : make("td", "", "-");
    });

    const table = make("table", "group",
      make("thead", "", row(make("th"), (entry) => heading(entry, selected, group))),
      make("tbody", "",
        share("score"),
        figure("reward", (e) => (e.reward === null ? "unscored" : points(e.reward))),
        figure("advantage", (e) => (e.reward === null ? null : signed(Math.round(100 * (e.reward - mean))))),
        [...factors].map((name) => figure(`× ${name}`, (_, { terms }) => terms.find((t) => t.name === name)?.value.toFixed(2))),
        share("recall"),
        figure("characters", (e) => count(e.length)),
        separating.map(verdictRow),
        row(make("th", "", "Response", responseView.key(evidence.flatMap((own) => own.units))), (_, own) => make("td", "", responseView.turns(own))),
        agreed.map(verdictRow)));
    const part = entries.length < group.length ? `${entries.length} of ` : "";
    return [
      make("h2", "", `${part}${count(group.length)} responses to one prompt`, make("small", "", address.link({ compare: "" }, "Back to the list"))),
      responseView.prompt(evidence[0]),
      make("div", "scroll", table),
    ];
  }

  function heading(entry, selected, group) {
    const sourcesDiffer = group.some((other) => other.source !== entry.source);
    const name = joined(sourcesDiffer && entry.source, entry.id);
    return make("th", entry === selected ? "sought" : "", address.link({ response: entry.number, compare: "" }, name));
  }

  // Only those that separate the group change an advantage, so the rest go below the texts.
  function criteria(evidence) {
    const all = evidence.flatMap((own) => own.verdicts);
    const differ = d3.rollup(all, (verdicts) => new Set(verdicts.map((verdict) => verdict.level ?? verdict.met)).size > 1, nameOf);
    const names = [...differ.keys()];
    return { separating: names.filter((name) => differ.get(name)), agreed: names.filter((name) => !differ.get(name)) };
  }

  return { render };
})();
