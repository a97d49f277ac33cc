// The view is kept in the address and nowhere else, so that links, reload and Back all show it.
//
//   at                          the section to scroll to
//   search, order, from         the list of responses
//   criterion, verdict          narrow the list to those judged on a criterion, and how
//   response, compare, beside   the one that is shown, and whether beside its group or one other
//   run, example, open          the run that is drawn alone, an audit's example, unfolded tables
"use strict";

const address = (() => {
  const watchers = [];
  const parse = (hash) => Object.fromEntries(new URLSearchParams(hash.slice(1)));
  const view = () => parse(location.hash);
  let shown = {};

  function hashFor(changes) {
    const parts = Object.entries({ ...view(), ...changes }).filter(([, value]) => value !== "");
    return `#${new URLSearchParams(parts)}`;
  }

  // A link changes only the parts of the view that it names. Its href holds the whole view that
  // results, so that it also opens in a new tab.
  function aim(link) {
    link.dataset.changes ??= link.hash;
    link.href = hashFor(parse(link.dataset.changes));
    return link;
  }

  function announce() {
    const before = shown;
    shown = view();
    // The browser would restore its place before the responses are drawn, and land below them.
    history.scrollRestoration = shown.at ? "manual" : "auto";
    document.querySelectorAll("a[href^='#']").forEach(aim);
    return Promise.all(watchers.map((watcher) => watcher(shown, before)));
  }

  // An empty value clears that part. With `replace`, Back skips the view that is left.
  function change(changes, { replace = false } = {}) {
    const hash = hashFor(changes);
    history[replace || hash === location.hash ? "replaceState" : "pushState"](null, "", hash);
    return announce();
  }

  function reveal() {
    const { at, response } = view();
    byId(at)?.scrollIntoView();
    if (!byId(at)?.contains(document.activeElement)) byId(at)?.focus({ preventScroll: true });
    // On a narrow screen the response stands below the list.
    if (at === "responses" && response) byId("detail").scrollIntoView({ block: "nearest" });
  }

  async function go(changes) {
    await change(changes);
    if (changes.at) reveal();
  }

  function link(changes, ...children) {
    const element = make("a", "", children);
    element.href = `#${new URLSearchParams(changes)}`;
    return aim(element);
  }

  async function follow() {
    const moved = view().at !== shown.at;
    await announce();
    if (moved) reveal();
  }

  addEventListener("popstate", follow);
  addEventListener("click", (event) => {
    const target = event.target.closest("a[data-changes]");
    if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(parse(target.dataset.changes));
  });

  return { view, change, go, link, start: follow, watch: (watcher) => watchers.push(watcher) };
})();
