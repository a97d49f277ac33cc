// The responses to one prompt side by side, the best first.
"use strict";

const groupView = (() => {
  const MOST = 32;

  // With `beside`, only those two are shown.
  async function render(selected, beside) {
    const group = store.groupOf(selected);
    const isPair = beside !== selected && group.includes(beside);
    const entries = group.filter((entry, place) => entry === selected || (isPair ? entry === beside : place < MOST));
    const evidence = await Promise.all(entries.map(store.evidenceOf));
    const mean = d3.mean(group, (entry) => entry.reward);
    const row = (heading, cellOf) => make("tr", "", heading, entries.map((entry, i) => cellOf(entry, evidence[i])));
    const line = ({ name, cells }) => make("tr", "", term("th", name), cells.map(({ text, tone }) => make("td", tone, text)));
    const figure = (name, textOf) => row(term("th", name), (entry) => make("td", "", textOf(entry) ?? "-"));
    const share = (name) => entries.some((e) => e[name] !== null) && figure(name, (e) => (e[name] === null ? null : points(e[name])));
    const { terms, reasons, verdicts } = rankView.lines(evidence);

    const table = make("table", isPair ? "group pair" : "group",
      make("thead", "", row(make("th"), (entry) => heading(entry, selected, isPair))),
      make("tbody", "",
        share("score"),
        figure("reward", (e) => (e.reward === null ? "unscored" : points(e.reward))),
        figure("advantage", (e) => (e.reward === null ? null : signed(Math.round(100 * (e.reward - mean))))),
        [...terms, ...reasons].map(line),
        !terms.some(({ name }) => name === "recall") && share("recall"),
        share("appropriateness"),
        figure("characters", (e) => count(e.length)),
        // Only those that separate the group change an advantage, so the rest go below the texts.
        verdicts.filter(({ differs }) => differs).map(line),
        row(make("th", "", "Response", responseView.key(evidence.flatMap((own) => own.units))), (_, own) => make("td", "", responseView.turns(own))),
        verdicts.filter(({ differs }) => !differs).map(line)));
    const part = entries.length < group.length ? `${entries.length} of ` : "";
    return [
      make("h2", "", `${part}${count(group.length)} responses to one prompt`,
        isPair && make("small", "", address.link({ beside: "" }, "Show all")),
        make("small", "", address.link({ compare: "", beside: "" }, "Back to the list"))),
      responseView.prompt(evidence[0]),
      make("div", "scroll", table),
    ];
  }

  function heading(entry, selected, isPair) {
    const name = address.link({ at: "responses", response: entry.number, compare: "", beside: "" }, rankView.nameOf(entry));
    if (entry === selected) return make("th", "sought", name, make("small", "", "chosen"));
    return make("th", "", name, !isPair && make("small", "",
      address.link({ response: entry.number }, "choose"), " · ", address.link({ beside: entry.number }, "beside the chosen")));
  }

  // The chosen response may rank too low to be among the first columns.
  function showChosen(detail) {
    const chosen = detail.querySelector(".group thead .sought");
    const frame = chosen?.closest(".scroll");
    if (frame) frame.scrollLeft = chosen.offsetLeft + chosen.offsetWidth - frame.clientWidth;
  }

  return { render, showChosen };
})();
