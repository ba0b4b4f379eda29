// SPDX-License-Identifier: GPL-2.0-only
(() => {
  "use strict";

  function nest(rows) {
    const path = [{ children: [] }];
    for (const row of rows) {
      const node = { row, children: [] };
      path.length = Math.min(path.length, Number(row.dataset.depth) + 1);
      path.at(-1).children.push(node);
      path.push(node);
    }
    return path[0].children;
  }

  // Children stay under their parent.
  function sorted(nodes, compare) {
    return nodes.sort((a, b) => compare(a.row, b.row))
      .flatMap(node => [node.row, ...sorted(node.children, compare)]);
  }

  function sortBy(heading) {
    const body = heading.closest("table").tBodies[0], column = heading.cellIndex;
    const numeric = heading.hasAttribute("data-numeric"), was = heading.getAttribute("aria-sort");
    const descending = was ? was === "ascending" : numeric;
    const upward = (a, b) => numeric ? (a.dataset.key ?? -1) - (b.dataset.key ?? -1)
                                     : a.textContent.localeCompare(b.textContent);

    for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
    heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    const compare = (a, b) => (descending ? -1 : 1) * upward(a.cells[column], b.cells[column]);
    for (const row of sorted(nest(body.rows), compare)) body.append(row);
  }

  for (const heading of document.querySelectorAll("th")) heading.onclick = () => sortBy(heading);
})();
