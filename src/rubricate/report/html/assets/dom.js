// What every script uses. Text only ever becomes text nodes.
"use strict";

const byId = (id) => document.getElementById(id);

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const withMinus = (text) => text.replace("-", "−");
const points = (share) => withMinus(String(Math.round(100 * share)));
const exactPoints = (share) => withMinus((100 * share).toFixed(1));
const signed = (value) => (value > 0 ? `+${value}` : withMinus(String(value)));
const count = (number) => number.toLocaleString("en");
const joined = (...parts) => parts.filter(Boolean).join(" · ");

// The word, with its meaning from the list of terms.
function term(tag, word) {
  const element = make(tag, "", word);
  const meaning = byId(`term-${word}`)?.textContent;
  if (meaning) element.title = meaning;
  return element;
}
