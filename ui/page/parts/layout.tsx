import { useId, type ReactNode } from 'react';
import { clockOf, isoOf } from '../words.ts';
import { PlaceScope, useKeptState } from './place.ts';

const FIRST_FEW = 50;

export function Section({
  title,
  count,
  children,
}: {
  title: string;
  count?: number | undefined;
  children: ReactNode;
}): ReactNode {
  const id = useId();
  return (
    <section aria-labelledby={id} className="card">
      <h2>
        <span id={id}>{title}</span> {count !== undefined && <span className="dim">{count.toLocaleString('en')}</span>}
      </h2>
      <PlaceScope value={title}>{children}</PlaceScope>
    </section>
  );
}

/** On a narrow screen each row becomes a block, and each cell names its column. */
export function Table({ headings, rows }: { headings: string[]; rows: ReactNode[][] }): ReactNode {
  return (
    <table>
      <thead>
        <tr>
          {headings.map((heading) => (
            <th key={heading} scope="col">
              {heading}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((cells, row) => (
          <tr key={row}>
            {cells.map((cell, column) => (
              <td key={column} data-heading={headings[column]}>
                <div>{cell}</div>
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}

/** The first items of what may be thousands, and a button for more. */
export function Some<T>({
  of,
  first = FIRST_FEW,
  children,
}: {
  of: T[];
  first?: number;
  children: (shown: T[]) => ReactNode;
}): ReactNode {
  const [count, setCount] = useKeptState(`first ${first}`, first);
  return (
    <>
      {children(of.slice(0, count))}
      {of.length > count && (
        <button className="more" onClick={() => setCount(4 * count)}>
          Show more of {of.length.toLocaleString('en')}
        </button>
      )}
    </>
  );
}

export function Time({ ms, precision }: { ms: number; precision?: 'seconds' }): ReactNode {
  return (
    <time dateTime={isoOf(ms)} title={isoOf(ms)}>
      {clockOf(ms, precision)}
    </time>
  );
}
