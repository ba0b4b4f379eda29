// SPDX-License-Identifier: GPL-2.0-only
(() => {
  "use strict";
  const LABEL_MIN_PIXELS = 22;
  const LABEL_MARGINS = 7;
  const HINT = "Click a frame to zoom, / to search, Esc to reset.";
  const page = document.querySelector(".flame");
  const [tools, search, reset, matched, status] =
    [".tools", ".search", ".reset", ".matched", ".status"].map(name => page.querySelector(name));

  function readGraph(element) {
    const frames = [...element.querySelectorAll(".frame")].map(node => {
      const start = Number(node.dataset.start), value = Number(node.dataset.value);
      const text = node.querySelector("text"), forms = text.dataset.forms.split("\n");
      return { node, start, value, end: start + value, y: Number(node.getAttribute("y")),
               text, forms, name: forms[0] };
    });
    const graph = { element, frames, focus: frames[0] };
    for (const frame of frames) {
      frame.node.onclick = () => zoom(graph, frame);
      frame.node.onmouseenter = () => {
        status.textContent = frame.node.querySelector("title").textContent.replaceAll("\n", " \u00b7 ");
      };
      frame.node.onmouseleave = () => { status.textContent = HINT; };
    }
    return graph;
  }

  let graphs;

  function read() {
    graphs = [...page.querySelectorAll(".graph")].map(readGraph).filter(graph => graph.focus);
    tools.hidden = !graphs.length;
    status.textContent = graphs.length ? HINT : "No samples.";
  }

  const ruler = document.createElementNS("http://www.w3.org/1999/xhtml", "canvas").getContext("2d");

  // As short_form() in base/short_forms.c: the longest form that fits, or else the shortest, cut.
  function shorten(forms, pixels, ruler) {
    const fits = text => ruler.measureText(text).width <= pixels;
    const whole = forms.find(fits);
    if (whole !== undefined) return whole;
    const [, start, numbers] = forms.at(-1).match(/^(.*?)((?::\d+)?(?:#[\da-f]+)?)$/s);
    const tail = fits(start.slice(0, 3) + "\u2026" + numbers) ? numbers : "";
    let kept = "";
    for (const character of start) {
      if (!fits(kept + character + "\u2026" + tail)) break;
      kept += character;
    }
    return kept + "\u2026" + tail;
  }

  function draw({ element, frames, focus }) {
    const pixels = element.width.baseVal.value, { fontSize, fontFamily } = getComputedStyle(page);
    for (const frame of frames) {
      const start = Math.max(frame.start, focus.start), end = Math.min(frame.end, focus.end);
      const part = (end - start) / focus.value, classes = frame.node.classList;
      if (classes.toggle("away", part <= 0)) continue;
      classes.toggle("below", frame.y > focus.y);
      if (!classes.toggle("narrow", part * pixels < LABEL_MIN_PIXELS)) {
        ruler.font = `${classes.contains("match") ? 700 : 400} ${fontSize} ${fontFamily}`;
        frame.text.textContent = shorten(frame.forms, part * pixels - LABEL_MARGINS, ruler);
      }
      frame.node.setAttribute("x", 100 * (start - focus.start) / focus.value + "%");
      frame.node.setAttribute("width", 100 * part + "%");
    }
  }

  function zoom(graph, frame) {
    graph.focus = frame;
    draw(graph);
    reset.hidden = graphs.every(each => each.focus === each.frames[0]);
  }

  // What is not yet a regular expression, such as "f(", is looked for as it is.
  function matcher(pattern) {
    try {
      const expression = new RegExp(pattern);
      return name => expression.test(name);
    } catch {
      return name => name.includes(pattern);
    }
  }

  // Frames come before those above them, so one that starts inside the last match is counted.
  function mark({ frames }, matches) {
    let covered = 0, reach = 0;
    for (const frame of frames) {
      const match = frame !== frames[0] && matches(frame.name);
      if (frame.node.classList.toggle("match", match) && frame.start >= reach) {
        covered += frame.value;
        reach = frame.end;
      }
    }
    return (100 * covered / frames[0].value).toFixed(1) + "%";
  }

  function find() {
    const searching = page.classList.toggle("searching", search.value !== "");
    const shares = graphs.map(graph => mark(graph, searching ? matcher(search.value) : () => false));
    matched.textContent = searching ? "Matched " + shares.join(" and ") : "";
    // A match is bold, and so needs more room.
    graphs.forEach(draw);
  }

  function zoomOut() {
    for (const graph of graphs) zoom(graph, graph.frames[0]);
  }

  addEventListener("keydown", event => {
    if (event.key === "/" && event.target !== search) {
      event.preventDefault();
      search.focus();
    } else if (event.key === "Escape") {
      search.value = "";
      find();
      zoomOut();
    }
  });
  addEventListener("resize", () => graphs.forEach(draw));
  addEventListener("load", () => graphs.forEach(draw));
  search.oninput = find;
  reset.onclick = zoomOut;
  read();

  // For the scripts of an HTML page, which replace the frames and draw labels of their own.
  page.shorten = shorten;
  page.reread = () => {
    read();
    find();
    reset.hidden = true;
  };
})();
