/** Past this many characters around each place that matters, no label has room. */
const MAX_REACH = 60;

function firstDifference(a: string, b: string): number {
  let at = 0;
  while (at < a.length && a[at] === b[at]) at++;
  return at;
}

/** Keeps both ends of a name and each place where it parts from another, with as much around them as fits. */
export function shorten(name: string, others: string[], fits: (text: string) => boolean): string {
  if (fits(name)) return name;
  const places = [...new Set([0, name.length - 1, ...others.map((other) => firstDifference(name, other))])];
  const distances = name.split('').map((_, at) => Math.min(...places.map((place) => Math.abs(at - place))));
  const within = (reach: number): string =>
    distances
      .map((distance, at) => (distance <= reach ? name[at] : '…'))
      .join('')
      .replace(/…+/g, '…');
  let reach = 0;
  while (reach < MAX_REACH && fits(within(reach + 1))) reach++;
  return within(reach);
}
