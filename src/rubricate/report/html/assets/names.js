// Long names made short for a chart, by leaving out the words that they share. No two become the same.
"use strict";

function shortNames(names, most) {
  const wordsOf = (name) => name.split(/(?<=[-_/ .=,])/);
  const users = d3.rollup(names.flatMap((name) => [...new Set(wordsOf(name))]), (all) => all.length, (word) => word);
  const taken = new Set(names);

  function shorten(name) {
    let [words, label] = [wordsOf(name), name];
    for (const place of d3.sort(d3.range(words.length), (i) => -users.get(words[i]))) {
      if (label.length <= most || users.get(words[place]) === 1) break;
      const fewer = words.map((word, i) => (i === place ? "…" : word));
      const shorter = fewer.join("").replace(/…+/g, "…");
      if (!taken.has(shorter)) [words, label] = [fewer, shorter];
    }
    const half = Math.floor(most / 2);
    const ends = `${label.slice(0, half)}…${label.slice(-half)}`;
    if (label.length > ends.length && !taken.has(ends)) label = ends;
    taken.add(label);
    return label;
  }

  return new Map([...new Set(names)].map((name) => [name, shorten(name)]));
}
