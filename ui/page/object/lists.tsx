import type { ReactNode } from 'react';
import { nameOfWriter } from '../../../libs/history/why/names.ts';
import type { ObjectActivity, VersionEntry } from '../../server/objects.ts';
import { Badge } from '../parts/badge.tsx';
import { Section, Time } from '../parts/layout.tsx';
import { LongList } from '../parts/long-list.tsx';
import { Empty } from '../parts/states.tsx';
import { hrefOf, hrefWith } from '../route.ts';
import { clockOf } from '../words.ts';
import { Certainty } from './authorship.tsx';
import { choosing, showChosen } from './selection.ts';

/** A row is cut at its end, which is where service accounts differ. */
const SHARED_PREFIX = /^system:serviceaccount(?=:)/;

interface VersionsProps {
  versions: VersionEntry[];
  chosen: VersionEntry | undefined;
  base: VersionEntry | undefined;
}

export function Versions({ versions, chosen, base }: VersionsProps): ReactNode {
  const height = versions.some(({ writer }) => writer.certainty === 'witnessed') ? 88 : 68;
  return (
    <Section title="Versions" count={versions.length}>
      <LongList items={versions.toReversed()} height={height} keyOf={({ sequence }) => sequence} current={chosen}>
        {(version) => {
          const { sequence, timeMs, status, paths, pathCount, writer } = version;
          return (
            <>
              <a className="entry" href={hrefWith(choosing(version))} onClick={showChosen}>
                <span>
                  <Time ms={timeMs} /> <Badge word={status} />
                </span>
                <span className="cut" title={nameOfWriter(writer)}>
                  by {nameOfWriter(writer).replace(SHARED_PREFIX, '…')}
                </span>
                {writer.certainty === 'witnessed' && (
                  <span>
                    <Certainty writer={writer} />
                  </span>
                )}
                <span className="cut dim">
                  {[...paths, ...(pathCount > paths.length ? [`${pathCount} in all`] : [])].join(', ')}
                </span>
              </a>
              {version === base ? (
                <span className="compare dim">compared</span>
              ) : (
                chosen &&
                version !== chosen && (
                  <a
                    className="compare"
                    href={hrefWith({ ...choosing(chosen), from: sequence, show: undefined })}
                    onClick={showChosen}
                    aria-label={`Compare with ${clockOf(timeMs)}`}
                  >
                    Compare
                  </a>
                )
              )}
            </>
          );
        }}
      </LongList>
    </Section>
  );
}

export function Runs({ activity: { runs, runCount } }: { activity: ObjectActivity }): ReactNode {
  return (
    <Section title="Runs" count={runCount}>
      {runs.length === 0 ? (
        <Empty>No recorded run was for this object, or wrote it.</Empty>
      ) : (
        <LongList items={runs} height={50} keyOf={({ id }) => id}>
          {({ id, timeMs, result, controller, key, error }) => (
            <a className="entry" href={hrefOf('run', { id })}>
              <span>
                <Time ms={timeMs} /> <Badge word={result} />
              </span>
              <span className="cut">
                {controller} {key}
                {error && <span className="error">: {error}</span>}
              </span>
            </a>
          )}
        </LongList>
      )}
      {runCount > runs.length && <p className="dim">These are the latest. The timeline has them all.</p>}
    </Section>
  );
}
