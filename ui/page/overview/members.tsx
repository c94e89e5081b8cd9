import type { ReactNode } from 'react';
import type { LiveStatus } from '../../server/overview.ts';
import { Badge } from '../parts/badge.tsx';
import { Section, Some, Table } from '../parts/layout.tsx';
import { Empty } from '../parts/states.tsx';
import { counted, durationOf } from '../words.ts';

type Source = LiveStatus['sources'][number];

const GOLDEN_RATIO = 0.618;
const FIRST_SOURCES = 12;

export function Members({ live: { members } }: { live: LiveStatus }): ReactNode {
  const rows = members.map(({ name, role, state, uptimeMs, problem }) => [
    <>
      {name} {problem && <span className="error">{problem}</span>}
    </>,
    role,
    <Badge word={state} />,
    durationOf(uptimeMs),
  ]);
  return (
    <Section title="Members" count={rows.length}>
      {rows.length === 0 ? (
        <Empty>No service is running.</Empty>
      ) : (
        <Table headings={['Name', 'Role', 'State', 'Up']} rows={rows} />
      )}
    </Section>
  );
}

function sourceRow({ name, state, cause, doubt, objects, lag }: Source): ReactNode[] {
  const isStale = doubt !== undefined && (state === 'complete' || state === 'absent');
  const remark = isStale ? doubt : cause;
  return [
    <>
      {name} {remark && <span className={isStale || state === 'failed' ? 'error' : 'dim'}>{remark}</span>}
    </>,
    <Badge word={isStale ? 'stale' : state} />,
    objects?.toLocaleString('en'),
    lag &&
      (lag.messages === 0 ? (
        <span className="dim">none</span>
      ) : (
        `${durationOf(lag.ms)}, ${counted(lag.messages, 'event')}`
      )),
  ];
}

export function Sources({ live: { sources } }: { live: LiveStatus }): ReactNode {
  const isWell = ({ doubt }: Source): number => Number(doubt === undefined);
  const worstFirst = sources.toSorted((a, b) => isWell(a) - isWell(b) || (b.objects ?? 0) - (a.objects ?? 0));
  return (
    <Section title="Sources" count={sources.length}>
      {sources.length === 0 ? (
        <Empty>Nothing is recorded. Start a worker, or give the watcher --record.</Empty>
      ) : (
        <Some of={worstFirst} first={FIRST_SOURCES}>
          {(shown) => <Table headings={['Kind', 'State', 'Objects', 'Lag']} rows={shown.map(sourceRow)} />}
        </Some>
      )}
    </Section>
  );
}

/** Steps of this size keep any number of hues far apart. Red is left to the partitions that nobody owns. */
function colourOf(index: number): string {
  return `oklch(0.68 0.13 ${70 + 270 * ((0.67 + index * GOLDEN_RATIO) % 1)})`;
}

export function Partitions({ live: { owners, members } }: { live: LiveStatus }): ReactNode {
  const ids = [...new Set(Object.values(owners).flat())];
  const workers = members.filter(({ id, state }) => ids.includes(id) && state !== 'silent');
  const ownerOf = (id: string | null): { name: string; colour?: string } => {
    const at = workers.findIndex((worker) => worker.id === id);
    return at < 0 ? { name: 'nobody' } : { name: workers[at]?.name ?? '', colour: colourOf(at) };
  };
  // Controllers that are shared out alike have one row.
  const alike = new Map<string, string[]>();
  for (const [controller, each] of Object.entries(owners))
    alike.set(each.join(), [...(alike.get(each.join()) ?? []), controller]);
  const rows = [...alike.values()].map((controllers) => {
    const cells = (owners[controllers[0] ?? ''] ?? []).map(ownerOf);
    return [
      controllers.join(', '),
      <span className="partitions" aria-hidden="true">
        {cells.map(({ name, colour }, partition) => (
          <i key={partition} style={{ background: colour }} title={`${partition}: ${name}`} />
        ))}
      </span>,
      [...new Map(cells.map(({ name, colour }) => [name, colour]))]
        .sort(([a], [b]) => a.localeCompare(b))
        .map(([name, colour]) => (
          <span key={name} className={colour ? 'share' : 'share error'}>
            <i style={{ background: colour }} /> {name}: {cells.filter((cell) => cell.name === name).length}
          </span>
        )),
    ];
  });
  if (rows.length === 0) return undefined;
  return (
    <Section title="Partitions">
      <Table headings={['Controllers', 'Partitions', 'Owners']} rows={rows} />
    </Section>
  );
}
