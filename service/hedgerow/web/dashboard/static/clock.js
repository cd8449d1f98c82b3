// Clock times, in the reader's time zone.

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const STEPS = [
  ...[1, 2, 5, 10, 15, 30].flatMap((count) => [count * SECOND, count * MINUTE]),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 7, 14, 30, 61, 91, 183, 365].map((count) => count * DAY),
].sort((a, b) => a - b);

const format = (options) => new Intl.DateTimeFormat("en-GB", options).format;
const minutes = format({ timeStyle: "short" });
const seconds = format({ timeStyle: "medium" });
const day = format({ day: "numeric", month: "short" });
const date = format({ dateStyle: "medium" });

export const inFull = format({ dateStyle: "medium", timeStyle: "long" });

/** With the date, unless that is today's. */
export const clock = (time) => (date(time) === date(Date.now()) ? seconds(time) : `${date(time)}, ${minutes(time)}`);

/** As fine as a chart that covers so long a span needs. */
export function tickText(time, span) {
  if (span > 180 * DAY) return date(time);
  if (span > 4 * DAY) return day(time);
  return span > 12 * HOUR ? `${day(time)} ${minutes(time)}` : span > 6 * MINUTE ? minutes(time) : seconds(time);
}

/** At most `most` round times between two others. */
export function roundTimes(first, last, most) {
  const step = STEPS.find((step) => step * most > last - first) ?? Math.ceil((last - first) / most / DAY) * DAY;
  const offset = -MINUTE * new Date(last).getTimezoneOffset();
  const times = [];
  for (let time = Math.ceil((first + offset) / step) * step - offset; time <= last; time += step) times.push(time);
  return times.length ? times : [first];
}
