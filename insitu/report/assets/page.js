// Shows the blocks that page.py packs. Text goes in as text nodes, never as HTML.
"use strict";

const PLOT_OPTIONS = {
  responsive: true,
  displaylogo: false,
  modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]],
  toImageButtonOptions: { format: "svg" },
};
const lastChosen = new Map(); // by a menu's label, so that a choice survives a change of system

function element(tag, parent, text = "", className = "") {
  const made = parent.appendChild(document.createElement(tag));
  made.textContent = text;
  if (className) made.className = className;
  return made;
}

function bytesOf(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

function unpack(key) {
  const view = document.getElementById(`view-${key}`);
  if (!view) {
    const folder = `SWEEP/workspace/${key.slice("run-".length)}/run`;
    return [{ kind: "note", text: `This page has no room for that run: use insitu report ${folder}` }];
  }
  const packed = new Blob([bytesOf(view.textContent)]).stream();
  return new Response(packed.pipeThrough(new DecompressionStream("deflate"))).json();
}

async function showView(key, parent) {
  parent.dataset.wanted = key;
  const blocks = await unpack(key);
  if (parent.dataset.wanted !== key) return; // a later choice overtook this one
  parent.style.minHeight = `${parent.offsetHeight}px`; // or the page would jump
  parent.querySelectorAll(".js-plotly-plot").forEach(Plotly.purge);
  parent.replaceChildren();
  await showBlocks(blocks, parent);
  parent.style.minHeight = "";
  parent.dataset.shown = key;
}

function showBlocks(blocks, parent) {
  const places = blocks.map(() => element("div", parent)); // all first, so that widths are final
  return Promise.all(blocks.map((block, i) => BLOCKS[block.kind](block, places[i])));
}

function openRun(id) {
  const menu = document.querySelector("select.runs"), key = `run-${id}`;
  if (!menu) return;
  if (!document.getElementById(`view-${key}`)) menu.add(new Option("not in this page", key));
  menu.value = key;
  menu.show().then(() => menu.scrollIntoView({ behavior: "smooth" }));
}

// Rings the state point whose run is open, on each map that has it.
function ringOpenRun() {
  const id = document.querySelector("select.runs")?.value.slice("run-".length);
  for (const plot of document.querySelectorAll(".linked.map")) {
    const trace = plot._fullData?.find((one) => one.customdata?.includes(id));
    const i = trace?.customdata.indexOf(id);
    const ring = trace && {
      type: "circle", xsizemode: "pixel", ysizemode: "pixel", xanchor: trace.x[i], yanchor: trace.y[i],
      x0: -10, x1: 10, y0: -10, y1: 10, line: { color: "black", width: 2.5 },
    };
    if (plot._fullData) Plotly.relayout(plot, { shapes: ring ? [ring] : [] });
  }
}

const BLOCKS = {
  heading: (block, place) => element("h2", place, block.text),
  note: (block, place) => element("p", place, block.text),
  grid: (block, place) => showBlocks(block.blocks, element("div", place, "", "grid")),
  snapshot: showSnapshot,

  facts(block, place) {
    const list = element("dl", place);
    for (const [name, value] of block.rows) {
      const pair = element("div", list);
      element("dt", pair, name);
      element("dd", pair, value);
    }
  },

  table(block, place) {
    if (block.folded) place = element("details", place);
    element(block.folded ? "summary" : "h3", place, block.title);
    const table = element("table", element("div", place, "", "rows"));
    for (const [i, cells] of [block.columns, ...block.rows].entries()) {
      const row = element("tr", table);
      for (const cell of cells) element(i ? "td" : "th", row, cell);
    }
  },

  async plot(block, place) {
    if (block.title) element("h3", place, block.title);
    const plot = element("div", place);
    plot.style.height = `${block.layout.height}px`;
    await Plotly.newPlot(plot, block.data, block.layout, PLOT_OPTIONS);
    if (!plot.isConnected || !block.data.some((trace) => trace.customdata)) return;
    plot.classList.add("linked");
    plot.classList.toggle("map", block.layout.hoverdistance === -1);
    plot.on("plotly_click", (click) => openRun(click.points[0].customdata));
    if (plot.matches(".map")) ringOpenRun();
  },

  choice(block, place) {
    const label = element("label", place, block.label);
    const menu = element("select", label, "", block.runs ? "runs" : ""), view = element("div", place);
    for (const [key, name] of block.options) {
      menu.add(new Option(name, key, false, name === lastChosen.get(block.label)));
    }
    if (block.options.length === 1 && !block.runs) label.style.display = "none";
    menu.onchange = menu.show = () => {
      lastChosen.set(block.label, menu.selectedOptions[0].text);
      if (block.runs) ringOpenRun();
      return showView(menu.value, view);
    };
    return menu.show();
  },
};

showView("main", document.querySelector("main"));
