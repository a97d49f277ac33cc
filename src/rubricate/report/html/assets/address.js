// The view is kept in the address and nowhere else, so that links, reload and Back all show it.
//
//   at                          the section to scroll to
//   search, order, from         the list of responses
//   criterion, verdict          narrow the list to those judged on a criterion, and how
//   response, compare           the one that is shown, and whether beside its group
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

  function announce() {
    const before = shown;
    shown = view();
    for (const watcher of watchers) watcher(shown, before);
  }

  // An empty value clears that part. With `replace`, Back skips the view that is left.
  function change(changes, { replace = false } = {}) {
    const hash = hashFor(changes);
    history[replace || hash === location.hash ? "replaceState" : "pushState"](null, "", hash);
    announce();
  }

  function reveal() {
    byId(view().at)?.scrollIntoView();
    byId(view().at)?.focus({ preventScroll: true });
  }

  function go(changes) {
    change(changes);
    if (changes.at) reveal();
  }

  function link(changes, ...children) {
    const element = make("a", "", children);
    element.href = `#${new URLSearchParams(changes)}`;
    return element;
  }

  function follow() {
    const moved = view().at !== shown.at;
    announce();
    if (moved) reveal();
  }

  addEventListener("popstate", follow);
  // A link changes only the parts of the view that it names.
  addEventListener("click", (event) => {
    const target = event.target.closest("a[href^='#']");
    if (!target || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(parse(target.hash));
  });

  return { view, change, go, link, start: follow, watch: (watcher) => watchers.push(watcher) };
})();
