import type { ReactNode } from 'react';
import { isUnauthenticated, nameOfWriter } from '../../../libs/history/why/names.ts';
import type { Writer } from '../../../libs/history/why/writers.ts';
import type { VersionEntry } from '../../server/objects.ts';
import { Badge } from '../parts/badge.tsx';
import { Some, Time } from '../parts/layout.tsx';
import { Notes } from '../parts/states.tsx';
import { hrefOf } from '../route.ts';
import { counted } from '../words.ts';

interface Props {
  kind: string;
  objectKey: string;
}

/** A name that anyone could have made up never goes without saying so. */
export function Certainty({ writer }: { writer: Writer }): ReactNode {
  return (
    <>
      <Badge word={writer.certainty} /> {isUnauthenticated(writer) && <Badge word="not authenticated" />}
    </>
  );
}

function WriterName({ writer }: { writer: Writer }): ReactNode {
  const name = nameOfWriter(writer);
  return (
    <>
      {writer.certainty === 'proven' ? <a href={hrefOf('run', { id: writer.run.id })}>{name}</a> : name}{' '}
      <Certainty writer={writer} />
    </>
  );
}

export function Authorship({ kind, objectKey: key, version }: Props & { version: VersionEntry }): ReactNode {
  const { timeMs, status, sequence, writer, remarks } = version;
  return (
    <>
      <div className="heading">
        <h2>
          <Badge word={status} /> <Time ms={timeMs} /> by <WriterName writer={writer} />
        </h2>
        <a className="button primary" href={hrefOf('why', { kind, key, at: sequence })}>
          Why did this happen?
        </a>
      </div>
      <Notes notes={remarks} tone="plain" />
    </>
  );
}

/** Each writer's count and latest version, in the order of their first. */
function tally(versions: VersionEntry[]): { latest: VersionEntry; count: number }[] {
  const writers = new Map<string, { latest: VersionEntry; count: number }>();
  for (const latest of versions) {
    const { writer } = latest;
    const name = `${writer.certainty} ${isUnauthenticated(writer)} ${nameOfWriter(writer)}`;
    writers.set(name, { latest, count: (writers.get(name)?.count ?? 0) + 1 });
  }
  return [...writers.values()];
}

/** For a comparison that is not simply the chosen version's own change. */
export function JointAuthorship({ kind, objectKey: key, versions }: Props & { versions: VersionEntry[] }): ReactNode {
  return (
    <>
      <h2>{counted(versions.length, 'change')} between the two versions, by</h2>
      <Some of={tally(versions)}>
        {(shown) => (
          <ul className="lines" aria-label="Writers">
            {shown.map(({ latest: { sequence, timeMs, writer }, count }) => (
              <li key={sequence}>
                <WriterName writer={writer} />{' '}
                <span className="dim">
                  {counted(count, 'change')}
                  {count > 1 && ', the last'} at <Time ms={timeMs} />
                </span>{' '}
                <a href={hrefOf('why', { kind, key, at: sequence })}>Why?</a>
              </li>
            ))}
          </ul>
        )}
      </Some>
      <Notes notes={[...new Set(versions.flatMap(({ remarks }) => remarks))]} tone="plain" />
    </>
  );
}
