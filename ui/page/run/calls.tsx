import type { ReactNode } from 'react';
import { groupKindOf, keyOf } from '../../../libs/shared/kube/objects.ts';
import type { ShownCall, ShownRun } from '../../server/runs.ts';
import { Badge } from '../parts/badge.tsx';
import { Yaml } from '../parts/documents.tsx';
import { Section, Some } from '../parts/layout.tsx';
import { useKeptState } from '../parts/place.ts';
import { Empty } from '../parts/states.tsx';
import { hrefOf } from '../route.ts';
import { counted } from '../words.ts';

interface FoldedProps {
  /** Unique within its section, so that Back finds it open again. */
  name: string | number;
  summary: ReactNode;
  children: ReactNode;
}

/** Renders its children only once it is opened, since a run may have a thousand calls. */
export function Folded({ name, summary, children }: FoldedProps): ReactNode {
  const [isOpen, setOpen] = useKeptState(`folded ${name}`, false);
  return (
    <details open={isOpen} onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>{summary}</summary>
      {isOpen && children}
    </details>
  );
}

export function Parts({ parts }: { parts: Record<string, unknown> }): ReactNode {
  const given = Object.entries(parts).filter(([, value]) => value !== undefined);
  if (given.length === 0) return <Empty>Nothing more of it was recorded.</Empty>;
  return (
    <div className="columns">
      {given.map(([title, value]) => (
        <div key={title}>
          <h3>{title}</h3>
          <Yaml value={value} />
        </div>
      ))}
    </div>
  );
}

function Call({ call, at, recordedKinds }: { call: ShownCall; at: number; recordedKinds: string[] }): ReactNode {
  const { verb, target, code, query, as, request, answer, failure, thrown, wrote, writtenKeys } = call;
  const kind = groupKindOf(target);
  const key = (wrote && writtenKeys[0]) || keyOf({ namespace: target.namespace, name: target.name ?? '' });
  const summary = (
    <>
      <Badge word={code ? String(code) : 'no answer'} tone={code >= 200 && code < 300 ? 'good' : 'bad'} />{' '}
      <strong>{verb}</strong> {kind}
      {target.subresource && `/${target.subresource}`} {key}{' '}
      {failure?.message && <span className="error">{failure.message}</span>}
    </>
  );
  return (
    <li className="call">
      <Folded name={at} summary={summary}>
        <Parts parts={{ Request: request, Answer: answer, Failure: failure ?? thrown, Query: query, As: as }} />
      </Folded>
      {wrote && writtenKeys.length > 0 && recordedKinds.includes(kind) && (
        <a href={hrefOf('object', { kind, key, uid: wrote.uid, rv: wrote.resourceVersion })}>
          {wrote.resourceVersion ? `Version ${wrote.resourceVersion}` : 'Deletion'}
        </a>
      )}
    </li>
  );
}

export function Calls({ run: { calls, moreCalls = 0, kindsBySource } }: { run: ShownRun }): ReactNode {
  return (
    <Section title="Calls" count={calls.length + moreCalls}>
      {calls.length === 0 && <Empty>It made no call to the API server.</Empty>}
      <Some of={calls}>
        {(shown) => (
          <ol className="lines">
            {shown.map((call, at) => (
              <Call key={at} call={call} at={at} recordedKinds={Object.values(kindsBySource)} />
            ))}
          </ol>
        )}
      </Some>
      {moreCalls > 0 && <p className="dim">The record leaves out {counted(moreCalls, 'further call')}.</p>}
    </Section>
  );
}
