import type { ReactNode } from 'react';
import { groupKindOf } from '../../../libs/shared/kube/objects.ts';
import type { Cause } from '../../../libs/shared/records/results.ts';
import type { Answers } from '../../server/api.ts';
import { useAnswer } from '../api.ts';
import { Badge, toneOf } from '../parts/badge.tsx';
import { Section, Some, Time } from '../parts/layout.tsx';
import { Answer, Empty, Notes, Title } from '../parts/states.tsx';
import { hrefOf } from '../route.ts';
import { counted, durationOf } from '../words.ts';
import { Calls, Folded, Parts } from './calls.tsx';
import { LogLines } from './log-lines.tsx';
import { Replay } from './replay.tsx';

type Run = Answers['run'];

const REQUEUES = { enqueue: 'An enqueue from', timer: 'A timer set by', retry: 'A retry of', stalled: 'A retry of' };

function describeCause(cause: Cause, { kindsBySource }: Run): ReactNode {
  if (cause.type === 'sweep') return 'A sweep: a worker started, took over or resynced';
  if (cause.type === 'requeue') {
    const from = cause.run ? (
      <a href={hrefOf('run', { id: cause.run })}>run {cause.run.slice(0, 8)}</a>
    ) : (
      'code outside any run'
    );
    return (
      <>
        {REQUEUES[cause.reason]} {from}
      </>
    );
  }
  const { source, key, change, sequence } = cause;
  const kind = kindsBySource[source];
  return (
    <>
      <Badge word={change === 'added' ? 'created' : change} />{' '}
      {kind ? <a href={hrefOf('object', { kind, key, at: sequence })}>{`${kind} ${key}`}</a> : `${source} ${key}`}
    </>
  );
}

/** Renders nothing if there are no items. */
function Listing<T>({
  title,
  items,
  children,
}: {
  title: string;
  items: T[];
  children: (item: T, at: number) => ReactNode;
}): ReactNode {
  if (items.length === 0) return undefined;
  return (
    <Section title={title} count={items.length}>
      <Some of={items}>
        {(shown) => (
          <ol className="lines">
            {shown.map((item, at) => (
              <li key={at}>{children(item, at)}</li>
            ))}
          </ol>
        )}
      </Some>
    </Section>
  );
}

function Facts({ run }: { run: Run }): ReactNode {
  const { id, key, controller, startedAt, durationMs, attempt, worker, codeVersion, snapshot, settings, dependencies } =
    run;
  const kind = groupKindOf(run.kind);
  const facts = {
    Started: <Time ms={startedAt} />,
    Took: durationOf(durationMs),
    Attempt: attempt,
    Worker: worker,
    Code: <code>{codeVersion}</code>,
    Read: (
      <a href={hrefOf('object', { kind, key, at: snapshot.sequence, show: 'yaml' })}>
        its {kind} at position {snapshot.sequence}
      </a>
    ),
    Others: <a href={hrefOf('timeline', { controller, search: key, since: 'all' })}>runs of this key</a>,
    Id: <code>{id}</code>,
  };
  return (
    <Section title="Record">
      <dl className="facts">
        {Object.entries(facts).map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </div>
        ))}
      </dl>
      {(settings ?? dependencies) !== undefined && (
        <Folded name="settings" summary="Settings">
          <Parts parts={{ Settings: settings, Dependencies: dependencies }} />
        </Folded>
      )}
    </Section>
  );
}

function RunDetails({ run }: { run: Run }): ReactNode {
  const { id, controller, key, outcome, warnings, causes, moreCauses, effects, requeues, events, logs } = run;
  return (
    <>
      <div className="heading">
        <Title text={`Run of ${controller} ${key}`}>
          <span className="dim">Run of {controller}</span> {key} <Badge word={outcome.result} />
        </Title>
        <a className="button primary" href={hrefOf('why', { id })}>
          Why did it run?
        </a>
      </div>
      {outcome.error && <p className={`note whole conclusion ${toneOf(outcome.result)}`}>{outcome.error}</p>}
      <Notes notes={warnings} />
      <div className="object">
        <div>
          <Listing title="Causes" items={causes}>
            {(cause) => describeCause(cause, run)}
          </Listing>
          <Notes
            notes={moreCauses ? [`${counted(moreCauses, 'further cause')} merged into this run.`] : []}
            tone="plain"
          />
          <Calls run={run} />
          <Listing title="Effects" items={effects}>
            {({ name, input, answer, error, unanswered }, at) => (
              <Folded
                name={at}
                summary={
                  <>
                    <strong>{name}</strong> <span className="error">{unanswered ? 'The run ended first.' : error}</span>
                  </>
                }
              >
                <Parts parts={{ Input: input, Answer: answer }} />
              </Folded>
            )}
          </Listing>
          <Listing title="Requeues" items={requeues}>
            {(requeue) =>
              `${requeue.controller} ${requeue.key}${requeue.delayMs > 0 ? ` in ${durationOf(requeue.delayMs)}` : ''}`
            }
          </Listing>
          <Listing title="Events" items={events}>
            {({ type, reason, message, target }) => (
              <>
                <Badge word={type} /> {reason} on {target.kind} {target.name}: {message}
              </>
            )}
          </Listing>
          <Section title="Logs" count={logs.length}>
            {logs.length === 0 ? <Empty>It logged nothing.</Empty> : <LogLines logs={logs} />}
          </Section>
          <Replay run={run} />
        </div>
        <Facts run={run} />
      </div>
    </>
  );
}

export function RunView({ id }: { id: string }): ReactNode {
  const run = useAnswer('run', { id });
  return (
    <>
      {!run.data && <Title text="Run" />}
      <Answer to={run}>{(answer) => <RunDetails run={answer} />}</Answer>
    </>
  );
}
