// SPDX-License-Identifier: GPL-2.0-only
"use strict";

// Reads what payload_finish() in payload.c has written.
function unpack(id) {
  const text = atob(document.getElementById(id).textContent), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

// Turns a column of differences back into the numbers.
function addUp(column) {
  for (let i = 1; i < column.length; i++) column[i] += column[i - 1];
  return column;
}

// As format_amount() in view/heading.c.
function amountText(unit, value) {
  if (unit !== "bytes") return `${value.toLocaleString("en-US")} ${value === 1 ? unit.slice(0, -1) : unit}`;
  let power = 0;
  for (; value >= 1024; power++) value /= 1024;
  return `${value.toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power]}`;
}

function lengthText(ms) {
  return ms < 1000 ? `${Number(ms.toPrecision(3))} ms` : `${Number((ms / 1000).toFixed(2))} s`;
}

// The least of 1, 2, 5, 10, 20 and so on that is not under `least`.
function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find(factor => power * factor >= least);
}

function clamp(number, low, high) {
  return Math.max(low, Math.min(number, high));
}
