// Draws what web/charts.py describes, with Chart.js. On a canvas, a name can only be text.

// Variants differ in shape too, so that colour is never all that tells them apart.
const ARMS = ["muted", "accent", "warn", "futile", "text"];
const SHAPES = ["circle", "rect", "triangle", "rectRot"];

const drawn = new Map();
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 4 });
const precise = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);

matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => drawCharts(true));

export function drawCharts(afresh = false) {
  for (const [box, { chart }] of drawn) {
    if (afresh || !box.isConnected || !box.dataset.chart) {
      chart.destroy();
      drawn.delete(box);
    }
  }
  for (const box of document.querySelectorAll("[data-chart]")) {
    const [known, source] = [drawn.get(box), box.dataset.chart];
    const description = JSON.parse(source);
    const { rows } = description.y;
    if (rows) box.style.height = `${100 + (14 + 16 * Math.max(...rows.map((name) => wrapped(name).length))) * rows.length}px`;
    if (known?.source === source) continue;
    const config = configure(description);
    const chart = known?.chart ?? new Chart(box.querySelector("canvas"), config);
    if (known) Object.assign(chart, { data: config.data, options: config.options }).update();
    drawn.set(box, { chart, source });
  }
}

function configure({ x, y, series }) {
  Chart.defaults.color = colour("muted");
  Chart.defaults.font.family = getComputedStyle(document.body).fontFamily;
  Chart.defaults.font.size = 11.5;
  return {
    type: "line",
    data: { datasets: series.map((each) => dataset(each, series)) },
    plugins: [namesBesideLines],
    options: {
      animation: false,
      maintainAspectRatio: false,
      interaction: y.rows ? { mode: "nearest", intersect: false } : { mode: "nearest", axis: "x", intersect: false },
      scales: y.rows
        ? { x: { ...axis(x), position: "top", grid: { color: colour("line") } }, y: rowAxis(y) }
        : { x: { ...axis(x), grid: { display: false } }, y: axis(y) },
      plugins: { legend: legend(series), tooltip: tooltip(x, y) },
    },
  };
}

function dataset(series, all) {
  const stroke = (name, borderWidth) => ({ borderColor: colour(name), backgroundColor: colour(name), borderWidth });
  const styles = {
    path: stroke("accent", 2),
    band: { borderColor: `${colour("accent")}55`, backgroundColor: `${colour("accent")}24`, borderWidth: 1, pointStyle: "rect", order: 2 },
    rule: { ...stroke("muted", 1.25), borderDash: [4, 3], pointHoverRadius: 0 },
    moment: { ...stroke("futile", 1.5), pointHoverRadius: 0 },
    good: stroke("good", 1.5),
    bad: stroke("bad", 1.5),
    decision: { ...stroke("text", 0), showLine: false, pointStyle: "rectRot", pointRadius: 6, order: -1 },
    arm: { ...stroke(ARMS[series.arm % ARMS.length], 2), clip: false, pointRadius: 3.5, pointHoverRadius: 5, pointStyle: SHAPES[series.arm % SHAPES.length] },
    stem: { ...stroke("accent", 1.5), pointRadius: [0, 4, 0], pointStyle: "circle" },
    group: { ...stroke("text", 3), borderCapStyle: "round", order: -1, pointRadius: 5, pointStyle: "circle" },
  };
  const dots = series.dots || series.data.length === 1;
  return {
    pointRadius: dots ? 3 : 0,
    pointHoverRadius: 3,
    legend: series.label,
    ...series,
    ...styles[series.style],
    ...(series.ahead && { borderDash: [2, 3] }),
    ...(series.smooth && { cubicInterpolationMode: "monotone" }),
    ...(series.style === "band" && { fill: fillOf(series, all) }),
  };
}

/** A band fills down to its lower bound. With one bound, it is endless on the other side. */
function fillOf(series, all) {
  const bands = all.filter(({ style }) => style === "band");
  if (bands.length === 2) return series === bands[0] && "+1";
  return series.label === "Upper bound" ? "start" : "end";
}

function written(value, { signed, unit = "" }, format) {
  return (signed && value > 0 ? "+" : "") + format.format(value) + unit;
}

function axis(description) {
  const { min, max, title, signed, step } = description;
  return {
    type: "linear",
    min,
    max,
    title: { display: true, text: title },
    border: { color: colour("line") },
    grid: { color: ({ tick }) => colour(signed && tick?.value === 0 ? "muted" : "line"), tickLength: 6, tickColor: "transparent" },
    ticks: { includeBounds: false, stepSize: step, maxTicksLimit: 9, maxRotation: 0, callback: (value) => written(value, description, compact) },
  };
}

/** A long name goes on over more lines, since names that are cut short may look alike. */
function wrapped(name) {
  const room = innerWidth < 600 ? 16 : 40;
  return name.match(new RegExp(`.{1,${room}}$|.{${room / 2},${room - 1}}[ /_-]|.{${room}}`, "gu")) ?? [""];
}

function rowAxis({ min, max, rows }) {
  return {
    min,
    max,
    reverse: true,
    border: { display: false },
    grid: { display: false },
    afterBuildTicks: (scale) => (scale.ticks = rows.map((_, value) => ({ value }))),
    ticks: { autoSkip: false, color: colour("text"), font: { size: 13 }, callback: (row) => wrapped(rows[row]) },
  };
}

const legend = (series) => ({
  position: "bottom",
  onClick: null,
  labels: {
    usePointStyle: true,
    pointStyleWidth: series[0]?.style === "arm" ? undefined : 16,
    boxHeight: 8,
    generateLabels({ data: { datasets } }) {
      const listed = new Map(datasets.filter((each) => each.legend).map((each) => [each.legend, each]));
      return [...listed].map(([text, each]) => ({
        text,
        fontColor: colour("muted"),
        fillStyle: each.backgroundColor,
        strokeStyle: each.borderColor,
        lineWidth: each.borderWidth,
        lineDash: each.borderDash,
        pointStyle: ["band", "decision", "arm"].includes(each.style) ? each.pointStyle : "line",
      }));
    },
  },
});

function tooltip(x, y) {
  if (y.rows) {
    const label = ({ dataset }) => `${dataset.label}: ${precise.format(dataset.data[0].x)}`;
    return { displayColors: false, filter: ({ dataset }) => dataset.style === "stem", callbacks: { title: () => "", label } };
  }
  return {
    displayColors: false,
    filter: ({ dataset, dataIndex }) => !["rule", "decision", "moment"].includes(dataset.style) && !(dataset.ahead && dataIndex === 0),
    callbacks: {
      title: ([first]) => (first ? `${x.title}: ${first.parsed.x.toLocaleString("en")}${x.unit ?? ""}` : ""),
      label: ({ dataset, parsed }) => `${dataset.label}: ${written(parsed.y, y, precise)}`,
    },
  };
}

const namesBesideLines = {
  id: "names",
  afterDatasetsDraw({ ctx, chartArea, data }) {
    for (const series of data.datasets.filter(({ named }) => named)) {
      // The name goes in the corner beyond its line, which is where the verdict holds.
      const above = series.data.findLast(({ y }) => y !== null).y > 0;
      ctx.save();
      Object.assign(ctx, { fillStyle: series.borderColor, font: `600 12px ${Chart.defaults.font.family}`, textAlign: "right" });
      ctx.fillText(`${series.label} ${above ? "↑" : "↓"}`, chartArea.right - 4, above ? chartArea.top + 12 : chartArea.bottom - 6);
      ctx.restore();
    }
  },
};
