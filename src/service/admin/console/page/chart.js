import { empty } from './dom.js';
import { shortDay } from './format.js';

const { uPlot } = window;
const HEIGHT = 190;
const MIN_LABEL_PX = 70;

const colour = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/**
 * Stacked bars for each day. Each series is `{ label, tone, value }`, the top one first. The legend reads
 * the day under the pointer, or else today, and a click on it hides a series.
 */
export class DayChart {
  #plot;
  #days = [];
  #hidden = new Set();

  constructor(element, { series, format, formatTick, steps, nothing }) {
    Object.assign(this, { element, series, format, formatTick, steps, nothing });
    new ResizeObserver(() => this.#plot?.setSize(this.#size())).observe(element);
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.show(this.#days));
  }

  show(days) {
    this.#days = days;
    this.#plot?.destroy();
    this.#plot = undefined;
    this.element.replaceChildren();
    if (days.length === 0) return;
    if (!days.some((day) => this.series.some(({ value }) => Number(value(day)) !== 0))) {
      return this.element.append(empty(...this.nothing()));
    }
    this.#plot = new uPlot(this.#options(days), this.#stacked(), this.element);
  }

  /** Each bar rises from the axis, and the shown ones after it are drawn over its lower part. */
  #stacked() {
    const heights = this.series.map(({ value }, index) => {
      const below = this.series.slice(index + 1).filter(({ label }) => !this.#hidden.has(label));
      return this.#days.map((day) =>
        below.reduce((top, lower) => top + Math.max(0, lower.value(day)), Number(value(day))),
      );
    });
    return [[...this.#days.keys()], ...heights];
  }

  #restack(plot) {
    this.#hidden = new Set(plot.series.filter(({ show }) => !show).map(({ label }) => label));
    plot.setData(this.#stacked());
  }

  #size() {
    return { width: this.element.clientWidth, height: HEIGHT };
  }

  #options(days) {
    const today = days.length - 1;
    const nameOf = (index) => shortDay(new Date(days[index].day));
    const axis = {
      stroke: colour('muted'),
      font: `12px ${getComputedStyle(this.element).fontFamily}`,
      ticks: { show: false },
    };
    const labelledDays = (plot) => {
      const step = Math.ceil((days.length * MIN_LABEL_PX) / Math.max(plot.width - 80, MIN_LABEL_PX));
      return [...days.keys()].filter((index) => (today - index) % step === 0);
    };
    return {
      ...this.#size(),
      hooks: { setSeries: [(plot) => this.#restack(plot)] },
      padding: [10, 16, 0, 0],
      cursor: { y: false, drag: { x: false }, points: { show: false } },
      legend: { markers: { width: 0, fill: (_, index) => colour(this.series[index - 1].tone) } },
      scales: {
        x: { time: false, range: [-0.6, today + 0.6] },
        y: { range: (_, least, most) => [Math.min(0, least), Math.max(0, most) * 1.08 || 1] },
      },
      axes: [
        {
          ...axis,
          size: 28,
          grid: { show: false },
          splits: labelledDays,
          values: (_, ticks) => ticks.map(nameOf),
        },
        {
          ...axis,
          size: 62,
          incrs: this.steps,
          grid: { stroke: colour('line'), width: 1 },
          values: (_, ticks) => ticks.map(this.formatTick),
        },
      ],
      series: [
        { label: ' ', value: (_plot, _x, _series, index) => (index == null ? 'Today' : nameOf(index)) },
        ...this.series.map(({ label, tone, value }) => ({
          label,
          show: !this.#hidden.has(label),
          points: { show: false },
          value: (_plot, _y, _series, index) => this.format(value(days[index ?? today])),
          fill: colour(tone),
          width: 0,
          paths: uPlot.paths.bars({ size: [0.7, 44] }),
        })),
      ],
    };
  }
}
