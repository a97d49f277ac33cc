// The rest of the view: an audit's example, the unfolded tables, and the links that are current.
"use strict";

{
  const dialogs = [...document.querySelectorAll("dialog")];
  const folded = [...document.querySelectorAll("details")];

  address.watch(({ example, open = "", run = "", at }) => {
    const wanted = byId(`example-${example}`);
    for (const dialog of dialogs) if (dialog !== wanted) dialog.close();
    if (wanted && !wanted.open) wanted.showModal();
    for (const details of folded) details.open = open.split(" ").includes(details.id);
    for (const link of document.querySelectorAll("a[data-run]")) link.ariaCurrent = link.dataset.run === run ? "true" : null;
    for (const link of document.querySelectorAll("header a")) link.ariaCurrent = link.dataset.changes === `#at=${at}` ? "true" : null;
  });

  for (const dialog of dialogs) {
    dialog.onclick = ({ target }) => { if (target === dialog) dialog.close(); };
    dialog.onclose = () => {
      if (!dialog.open && dialog.id === `example-${address.view().example}`) address.change({ example: "" });
    };
  }
  for (const details of folded) {
    details.ontoggle = () => address.change({ open: folded.filter((d) => d.open).map((d) => d.id).join(" ") }, { replace: true });
  }
  address.start();
}
