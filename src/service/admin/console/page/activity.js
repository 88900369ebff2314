import { loader } from './api.js';
import { dayChart } from './chart.js';
import { apiPageLink, byId, el } from './dom.js';
import { count, counted, money, percent, roundMoney, shortCount, shortMoney } from './format.js';
import { view } from './view.js';

const WHOLE_STEPS = Array.from({ length: 12 }, (_, power) =>
  [1, 2, 5].map((step) => step * 10 ** power),
).flat();

const charts = [
  dayChart(byId('spend-chart'), {
    series: [
      { label: 'Saved by replays', tone: 'saved', value: (day) => day.replays_saved },
      { label: 'Spend', tone: 'accent', value: (day) => day.spend },
    ],
    format: roundMoney,
    formatTick: shortMoney,
    nothing: () => ['Nothing was spent in this period.'],
  }),
  dayChart(byId('calls-chart'), {
    series: [
      { label: 'Replayed calls', tone: 'saved', value: (day) => day.replays },
      { label: 'Cached checks', tone: 'accent-soft', value: (day) => day.cache_hits },
      { label: 'Fresh checks', tone: 'accent', value: (day) => day.checks - day.cache_hits },
    ],
    format: count,
    formatTick: shortCount,
    steps: WHOLE_STEPS,
    nothing: () => ['No calls were charged or replayed in this period. Try one in ', apiPageLink(), '.'],
  }),
];

const figure = (title, value, note) => el('div.card.figure', el('h2', title), value, el('p.note', note));

/** Rounded for reading, and exact under the pointer. */
const amount = (tag, exact) => Object.assign(el(tag, roundMoney(exact)), { title: money(exact) });

function show({ total, days }) {
  const cachedShare = percent(total.cache_hits / (total.checks || 1));
  byId('figures').replaceChildren(
    figure('Spend', amount('strong', total.spend), 'Charged to accounts, less refunds'),
    figure('Checks charged', el('strong', count(total.checks)), `${cachedShare} came from the cache`),
    figure(
      'Saved by replays',
      amount('strong.good', total.replays_saved),
      `${counted(total.replays, 'repeated call')} that callers did not pay for again`,
    ),
    figure(
      'Saved by the cache',
      amount('strong.good', total.cache_saved),
      `${counted(total.vendor_calls_saved, 'vendor call')} not made, at list price. Callers pay in full`,
    ),
  );
  for (const draw of charts) draw(days);
}

const load = loader(byId('activity'), show, () => {
  byId('figures').replaceChildren();
  for (const draw of charts) draw([]);
});

export const loadActivity = () => load({ path: 'activity', query: { days: view.days } });
