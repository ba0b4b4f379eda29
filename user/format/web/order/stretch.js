// SPDX-License-Identifier: GPL-2.0-only
// Narrows the flame graph to a stretch of the timeline. stretch.c describes the data.
unpack("stretch-data").then(data => {
  const HINT = "Drag over the timeline to narrow the flame graph to a stretch. With the keyboard, " +
    "\u2190 and \u2192 move it by a bar, Shift with them moves its end, and Esc shows all.";
  const CLICK_PIXELS = 3;
  // As in flame.c.
  const ROW = 20, STRIP = 3, LABEL_MARGIN = 5;

  const timeline = document.querySelector(".timeline"), controls = document.querySelector(".stretch");
  const [fromField, toField, wholeButton, totals, hint] =
    [".from", ".to", ".whole", "output", ".hint"].map(name => controls.querySelector(name));
  const flame = document.querySelector(".flame"), graph = flame.querySelector(".graph");
  const status = flame.querySelector(".status");
  const whole = { frames: [...graph.children], height: Number(graph.getAttribute("height")) };

  // Times are in milliseconds, and the end of a stretch is not part of it.
  const step = Number(timeline.dataset.step), start = Number(timeline.dataset.start);
  const end = start + step * Number(timeline.dataset.steps);
  let stretch = null;

  const cells = addUp(data.cells), leaves = addUp(data.leaves), { partCount } = data;
  const parents = data.parents.map((distance, node) => node - distance);
  const children = parents.map(() => []);
  parents.forEach((parent, node) => node && children[parent].push(node));
  const nameOf = node => data.names[data.nodeNames[node]];

  function sum({ from, to }) {
    const [total, self] = [0, 0].map(() => new Float64Array(parents.length));
    const parts = new Float64Array(parents.length * partCount);
    for (let i = 0; i < cells.length; i++) {
      if (cells[i] * data.cellMs < from || cells[i] * data.cellMs >= to) continue;
      const place = Math.floor(leaves[i] / partCount), node = place >> 1, isHidden = place & 1;
      parts[node * partCount + leaves[i] % partCount] += data.values[i];
      total[node] += data.values[i];
      if (!isHidden) self[node] += data.values[i];
    }
    for (let node = parents.length - 1; node; node--) {
      if (!total[node]) continue;
      total[parents[node]] += total[node];
      for (let part = 0; part < partCount; part++)
        parts[parents[node] * partCount + part] += parts[node * partCount + part];
    }
    const mix = node => data.parts.map((part, index) =>
      ({ ...part, share: 100 * parts[node * partCount + index] / total[node] }));
    return { total, self, mix };
  }

  function mixText(mix) {
    return mix.filter(part => part.share >= 0.5)
      .map(part => `${part.name} ${part.share.toFixed(0)}%`).join(", ");
  }

  function element(tag, attributes, ...content) {
    const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
    for (const [key, value] of Object.entries(attributes)) made.setAttribute(key, value);
    made.append(...content);
    return made;
  }

  // As write_frame() in flame.c. flame.js then places it and fills in its label.
  function makeFrame(sums, node, offset, y) {
    const { forms, colour } = nameOf(node), mix = sums.mix(node), value = sums.total[node];
    const share = part => (100 * part / sums.total[0]).toFixed(2);
    const tip = [forms[0], `${amountText(data.unit, value)}, ${share(value)}% (self ${share(sums.self[node])}%)`];
    const fill = colour ?? mix.find(part => part.share > 50)?.colour ?? data.mixed;
    const frame = element("svg", { class: "frame", y, height: ROW - 1, "data-start": offset, "data-value": value },
      element("title", {}, [...tip, mixText(mix)].join("\n").trimEnd()),
      element("rect", { class: "box", fill, width: "100%", height: "100%" }));
    let x = 0;
    for (const part of mix.filter(each => each.share)) {
      frame.append(element("rect", { x: x + "%", y: ROW - 1 - STRIP, width: part.share + "%",
                                     height: STRIP, fill: part.colour }));
      x += part.share;
    }
    frame.append(element("text", { x: LABEL_MARGIN, y: 13, "data-forms": forms.join("\n") }),
                 element("line", { y2: "100%" }));
    return frame;
  }

  function makeGraph(sums) {
    const { total } = sums, placed = [];
    const label = node => nameOf(node).forms[0];
    const busiestFirst = (a, b) => total[b] - total[a] || (label(a) < label(b) ? -1 : 1);
    let rows = 1;

    function place(node, offset, depth) {
      if (!total[node] || 100 * total[node] / total[0] < data.minPercent) return;
      placed.push({ node, offset, depth });
      rows = Math.max(rows, depth + 1);
      for (const child of children[node].filter(each => total[each]).sort(busiestFirst)) {
        place(child, offset, depth + 1);
        offset += total[child];
      }
    }
    place(0, 0, 0);
    const frames = placed.map(each => makeFrame(sums, each.node, each.offset, (rows - 1 - each.depth) * ROW));
    return { frames, height: rows * ROW };
  }

  function showGraph({ frames, height }) {
    const growth = height - Number(graph.getAttribute("height"));
    for (const [moved, key] of [[graph, "height"], [flame, "height"], [status, "y"]])
      moved.setAttribute(key, Number(moved.getAttribute(key)) + growth);
    graph.replaceChildren();
    for (const frame of frames) graph.append(frame);
    flame.reread();
  }

  const shades = ["before", "after"].map(side =>
    timeline.appendChild(Object.assign(document.createElement("div"), { className: "shade " + side })));

  // The report's own --from and --to may cut the first and the last cell short.
  function covered({ from, to }) {
    from = Math.max(from, data.fromMs);
    return { from, to: Math.max(from, Math.min(to, data.toMs || to)) };
  }

  function totalsText(sums, from, to) {
    const value = sums.total[0];
    const time = data.periodMs ? ` (${lengthText(value * data.periodMs)})` : "";
    return [`${amountText(data.unit, value)}${time} in ${lengthText(to - from)}`,
            `${(100 * value / data.total).toFixed(1)}% of all`, mixText(sums.mix(0))]
      .filter(Boolean).join(" \u00b7 ");
  }

  // Shows the stretch and its totals, which is quick enough to follow the pointer.
  function mark(chosen) {
    const sums = chosen && sum(chosen), { from, to } = covered(chosen ?? { from: start, to: end });
    stretch = chosen;
    fromField.value = from / 1000;
    toField.value = to / 1000;
    for (const each of [wholeButton, ...shades]) each.hidden = !chosen;
    shades[0].style.width = 100 * (from - start) / (end - start) + "%";
    shades[1].style.width = 100 * (end - to) / (end - start) + "%";
    totals.textContent = chosen ? totalsText(sums, from, to) : "";
    hint.textContent = !chosen ? HINT :
      `The flame graph is of this stretch. For tables of it, add --from ${from / 1000} --to ${to / 1000}.` +
      (data.isCoarser ? ` To keep the page small, frames under ${data.minPercent}% are left out.` : "");
    return sums;
  }

  function narrow(chosen) {
    const sums = mark(chosen);
    showGraph(chosen ? makeGraph(sums) : whole);
    dispatchEvent(new CustomEvent("stretch", { detail: chosen && covered(chosen) }));
  }

  // The stretch of whole units that holds both moments.
  function around(one, other, unit) {
    const from = clamp(Math.floor(Math.min(one, other) / unit) * unit, start, end - unit);
    return { from, to: clamp(Math.ceil(Math.max(one, other) / unit) * unit, from + unit, end) };
  }

  function dragged(fromX, toX) {
    const box = timeline.getBoundingClientRect(), pixelMs = (end - start) / box.width;
    const [one, other] = [fromX, toX].map(x => start + (x - box.left) * pixelMs);
    if (Math.abs(toX - fromX) < CLICK_PIXELS) return around(one, one, step);
    return around(one, other, data.cellMs > 1 ? data.cellMs : clamp(roundStep(pixelMs), 1, step));
  }

  timeline.onpointerdown = down => {
    if (down.button) return;
    const before = stretch;
    const finish = chosen => {
      timeline.onpointermove = timeline.onpointerup = timeline.onpointercancel = null;
      narrow(chosen);
    };
    timeline.setPointerCapture(down.pointerId);
    timeline.onpointermove = move => mark(dragged(down.clientX, move.clientX));
    timeline.onpointerup = up => finish(dragged(down.clientX, up.clientX));
    timeline.onpointercancel = () => finish(before);
  };

  timeline.onkeydown = event => {
    const move = { ArrowLeft: -step, ArrowRight: step }[event.key];
    if (!move || event.altKey) return;
    event.preventDefault();
    if (!stretch) return narrow(move > 0 ? around(start, start, step) : around(end, end, step));
    const { from, to } = stretch, shift = clamp(move, start - from, end - to);
    if (!event.shiftKey) narrow({ from: from + shift, to: to + shift });
    else if (to + move > from) narrow({ from, to: Math.min(to + move, end) });
  };

  // A field that passes the other one takes that along.
  fromField.onchange = toField.onchange = event => {
    let [from, to] = [fromField, toField].map(field => Math.round(1000 * field.value));
    if (to <= from && event.target === fromField) to = end;
    else if (to <= from) [from, to] = [start, to || end];
    narrow(around(from, to, data.cellMs));
  };

  wholeButton.onclick = () => narrow(null);
  addEventListener("keydown", event => event.key === "Escape" && stretch && narrow(null));
  fromField.step = toField.step = data.cellMs / 1000;
  timeline.tabIndex = 0;
  timeline.setAttribute("role", "application");
  timeline.setAttribute("aria-label", HINT);
  controls.hidden = false;
  mark(null);
});
