// SPDX-License-Identifier: GPL-2.0-only
// Draws the flame chart. The canvas is only as large as what is in view. Times are in microseconds.
unpack("chart-data").then(data => {
  // In pixels.
  const RULER = 22, TITLE = 24, ROW = 18, HEIGHT_MAX = 560, RULER_STEP = 90;
  const LABEL_MIN = 30, LABEL_MARGIN = 4, CLICK = 3, TIP_OFFSET = 14;
  const SPAN_MIN = 100, LABEL_COLOUR = "#161b24";

  const section = document.querySelector(".order"), { shorten } = document.querySelector(".flame");
  const [scroller, canvas, spacer, tip, range, back, further, closer] =
    [".slices", "canvas", "canvas + div", ".tip", "output", ".back", ".further", ".closer"]
      .map(name => section.querySelector(name));
  const pen = canvas.getContext("2d");

  // A row's boxes are those from `first` to before `end`, in the order of time.
  const starts = [], ends = [], rows = [], titles = [];
  const whole = { from: 1000 * data.fromMs, to: 1000 * data.toMs };
  let bottom = RULER;
  data.gaps.forEach((gap, box) => {
    starts[box] = (ends[box - 1] ?? 0) + gap;
    ends[box] = starts[box] + data.lengths[box];
    whole.to = Math.max(whole.to, ends[box]);
    const isNewTrack = data.boxTracks[box] !== data.boxTracks[box - 1];
    if (isNewTrack) {
      titles.push({ y: bottom, text: data.titles[data.boxTracks[box]] });
      bottom += TITLE;
    }
    if (isNewTrack || data.depths[box] !== data.depths[box - 1]) {
      rows.push({ y: bottom, first: box });
      bottom += ROW;
    }
    rows.at(-1).end = box + 1;
  });
  const height = Math.min(bottom, HEIGHT_MAX);
  let view = whole;

  const xOf = time => (time - view.from) / (view.to - view.from) * canvas.clientWidth;
  const timeOf = x => view.from + x / canvas.clientWidth * (view.to - view.from);
  const secondsText = time => `${Number((time / 1e6).toFixed(view.to - view.from > 1e5 ? 3 : 5))} s`;

  function firstEndingAfter(row, time) {
    let low = row.first, high = row.end;
    while (low < high) {
      const middle = (low + high) >> 1;
      if (ends[middle] <= time) low = middle + 1;
      else high = middle;
    }
    return low;
  }

  // A box gets at least a pixel, unless another has that already.
  function drawRow(row, y, width) {
    let painted = 0;
    for (let box = firstEndingAfter(row, view.from); box < row.end && starts[box] < view.to; box++) {
      const left = Math.max(xOf(starts[box]), 0), right = Math.min(xOf(ends[box]), width);
      if (right <= painted) continue;
      painted = Math.max(right, left + 1);
      pen.fillStyle = data.names[data.boxNames[box]].colour;
      pen.fillRect(left, y, painted - left - (right - left > 3 ? 1 : 0), ROW - 1);
      if (right - left < LABEL_MIN) continue;
      pen.fillStyle = LABEL_COLOUR;
      pen.fillText(shorten(data.names[data.boxNames[box]].forms, right - left - 2 * LABEL_MARGIN, pen),
                   left + LABEL_MARGIN, y + 13);
    }
  }

  function drawRuler(style, width) {
    const step = roundStep(RULER_STEP / width * (view.to - view.from));
    pen.clearRect(0, 0, width, RULER);
    pen.globalCompositeOperation = "destination-over";
    for (let time = Math.ceil(view.from / step) * step; time < view.to; time += step) {
      pen.fillStyle = style.getPropertyValue("--faint");
      if (xOf(time) + LABEL_MARGIN + pen.measureText(secondsText(time)).width < width)
        pen.fillText(secondsText(time), xOf(time) + LABEL_MARGIN, 13);
      pen.fillStyle = style.getPropertyValue("--rule");
      pen.fillRect(Math.round(xOf(time)), 0, 1, height);
    }
  }

  function draw() {
    const width = canvas.clientWidth, top = scroller.scrollTop, style = getComputedStyle(section);
    const isInView = ({ y }) => y + TITLE > top && y < top + height;
    // Setting the size clears the canvas and the pen's state.
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = `600 12px ${style.fontFamily}`;
    pen.fillStyle = style.color;
    for (const title of titles.filter(isInView)) pen.fillText(title.text, 0, title.y - top + 18);
    pen.font = `12px ${style.fontFamily}`;
    for (const row of rows.filter(isInView)) drawRow(row, row.y - top, width);
    drawRuler(style, width);
  }

  function show(from, span) {
    span = Math.round(clamp(span, SPAN_MIN, whole.to - whole.from));
    from = Math.round(clamp(from, whole.from, whole.to - span));
    view = { from, to: from + span };
    range.textContent = `${secondsText(view.from)} to ${secondsText(view.to)}`;
    back.hidden = span >= whole.to - whole.from;
    tip.hidden = true;
    draw();
  }

  const showWhole = () => show(whole.from, Infinity);
  const move = part => show(view.from + part * (view.to - view.from), view.to - view.from);

  function zoom(factor, centre = (view.from + view.to) / 2) {
    const span = Math.max(factor * (view.to - view.from), SPAN_MIN);
    show(centre - span * (centre - view.from) / (view.to - view.from), span);
  }

  // The box under the pointer, or else one that is too narrow to hit and within a pixel of it.
  function boxAt({ offsetX, offsetY }) {
    const y = offsetY + scroller.scrollTop;
    const row = offsetY >= RULER && rows.find(each => y >= each.y && y < each.y + ROW);
    if (!row) return undefined;
    return [0, 1].map(pixels => firstEndingAfter(row, timeOf(offsetX - pixels)))
      .find(box => box < row.end && starts[box] <= timeOf(offsetX));
  }

  function tipText(box) {
    const part = data.parts[data.boxParts[box]], zone = data.names[data.zones[box]];
    const details = [part && `${part.name} ${data.shares[box]}%`,
                     data.lines[box] && `line ${data.lines[box]}`, zone && `zone ${zone.forms[0]}`];
    return [data.names[data.boxNames[box]].forms[0],
            `${lengthText(data.lengths[box] / 1000)} from ${secondsText(starts[box])}, ` +
              amountText(data.unit, data.values[box]),
            details.filter(Boolean).join(", ")].join("\n").trimEnd();
  }

  function hover(event) {
    const box = boxAt(event);
    tip.hidden = box === undefined;
    canvas.style.cursor = tip.hidden ? "grab" : "pointer";
    if (tip.hidden) return;
    tip.textContent = tipText(box);
    // It is measured where the window's edge cannot make it wrap.
    tip.style.left = 0;
    const { clientWidth, clientHeight } = document.documentElement;
    const isLow = event.clientY + TIP_OFFSET + tip.offsetHeight > clientHeight;
    tip.style.top = event.clientY + (isLow ? -TIP_OFFSET - tip.offsetHeight : TIP_OFFSET) + "px";
    tip.style.left = Math.min(event.clientX + TIP_OFFSET, clientWidth - tip.offsetWidth - 1) + "px";
  }

  canvas.onpointerdown = down => {
    if (down.button) return;
    const { from, to } = view;
    let hasMoved = false;
    canvas.setPointerCapture(down.pointerId);
    canvas.onpointermove = ({ clientX }) => {
      hasMoved ||= Math.abs(clientX - down.clientX) >= CLICK;
      if (hasMoved) show(from - (clientX - down.clientX) / canvas.clientWidth * (to - from), to - from);
    };
    canvas.onpointerup = canvas.onpointercancel = up => {
      const box = hasMoved || up.type !== "pointerup" ? undefined : boxAt(up);
      canvas.onpointermove = hover;
      canvas.onpointerup = canvas.onpointercancel = null;
      if (box !== undefined) show(starts[box] - data.lengths[box] / 10, 1.2 * data.lengths[box]);
    };
  };
  canvas.onpointermove = hover;
  canvas.onpointerleave = () => { tip.hidden = true; };

  // A pinch on a touchpad comes as the wheel with Ctrl.
  canvas.addEventListener("wheel", event => {
    if (event.ctrlKey || event.metaKey) zoom(2 ** clamp(event.deltaY / 100, -1, 1), timeOf(event.offsetX));
    else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) move(event.deltaX / canvas.clientWidth);
    else return;
    event.preventDefault();
  }, { passive: false });

  closer.onclick = () => zoom(0.5);
  further.onclick = () => zoom(2);
  back.onclick = showWhole;
  scroller.onkeydown = event => {
    const action = { "+": closer.onclick, "=": closer.onclick, "-": further.onclick,
                     ArrowLeft: () => move(-0.25), ArrowRight: () => move(0.25) }[event.key];
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  };
  scroller.onscroll = () => {
    tip.hidden = true;
    draw();
  };
  addEventListener("keydown", event => event.key === "Escape" && showWhole());
  addEventListener("stretch", ({ detail }) =>
    detail ? show(1000 * detail.from, 1000 * (detail.to - detail.from)) : showWhole());
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;

  canvas.style.height = height + "px";
  spacer.style.height = bottom - height + "px";
  section.hidden = false;
  showWhole();
});
