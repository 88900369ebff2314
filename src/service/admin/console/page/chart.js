import { empty } from './dom.js';
import { shortDay } from './format.js';

const { uPlot } = window;
const HEIGHT = 190;
const MIN_LABEL_PX = 70;

/** A canvas cannot read a colour's variable, so an element that is never drawn resolves it for the current scheme. */
const colour = (name) => () => {
  document.head.style.color = `var(--${name})`;
  return getComputedStyle(document.head).color;
};

/**
 * Gives a function that draws stacked bars for each day. Each series is `{ label, tone, value }`, the top one first.
 * The legend reads the day under the pointer, or else today, and a click on it hides a series.
 */
export function dayChart(element, { series, format, formatTick, steps, nothing }) {
  let days;
  let plot;
  const size = () => ({ width: element.clientWidth, height: HEIGHT });
  const nameOf = (index) => days[index] && shortDay(new Date(days[index].day));

  /** Each bar rises from the axis, and the shown ones after it are drawn over its lower part. */
  function stack() {
    const heights = series.map(({ value }, index) => {
      const below = series.filter((_, lower) => lower > index && plot.series[lower + 1].show);
      return days.map((day) =>
        below.reduce((top, lower) => top + Math.max(0, lower.value(day)), Number(value(day))),
      );
    });
    plot.setData([[...days.keys()], ...heights]);
  }

  function labelledDays({ width }) {
    const step = Math.ceil((days.length * MIN_LABEL_PX) / Math.max(width - 80, MIN_LABEL_PX));
    return [...days.keys()].filter((index) => (days.length - 1 - index) % step === 0);
  }

  const font = `12px ${getComputedStyle(element).fontFamily}`;
  const axis = { stroke: colour('muted'), font, ticks: { show: false } };
  const options = {
    hooks: { setSeries: [stack] },
    padding: [10, 16, 0, 0],
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    legend: { markers: { width: 0, fill: (_, index) => `var(--${series[index - 1].tone})` } },
    scales: {
      x: { time: false, range: () => [-0.6, days.length - 0.4] },
      y: { range: (_, least, most) => [Math.min(0, least), Math.max(0, most) * 1.08 || 1] },
    },
    axes: [
      { ...axis, size: 28, grid: { show: false }, splits: labelledDays, values: (_, at) => at.map(nameOf) },
      {
        ...axis,
        size: 62,
        incrs: steps,
        grid: { stroke: colour('line'), width: 1 },
        values: (_, ticks) => ticks.map(formatTick),
      },
    ],
    series: [
      { label: ' ', value: (_plot, _x, _series, index) => nameOf(index) ?? 'Today' },
      ...series.map(({ label, tone, value }) => ({
        label,
        points: { show: false },
        value: (_plot, _y, _series, index) => format(value(days[index] ?? days.at(-1))),
        fill: colour(tone),
        width: 0,
        paths: uPlot.paths.bars({ size: [0.7, 44] }),
      })),
    ],
  };
  new ResizeObserver(() => plot?.setSize(size())).observe(element);
  matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => plot?.redraw());

  return (shown) => {
    if (shown.length === 0) return element.replaceChildren();
    if (shown.every((day) => series.every(({ value }) => Number(value(day)) === 0)))
      return element.replaceChildren(empty(...nothing()));
    days = shown;
    plot ??= new uPlot({ ...options, ...size() });
    stack();
    element.replaceChildren(plot.root);
  };
}
