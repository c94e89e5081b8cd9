import { useState, type ReactNode } from 'react';
import type { Divergence, Failure } from '../../../libs/history/replay/report.ts';
import type { FieldDifference } from '../../../libs/history/replay/verdict.ts';
import type { Answers } from '../../server/api.ts';
import type { Replayed } from '../../server/replayer.ts';
import { useAnswer } from '../api.ts';
import { Badge, toneOf } from '../parts/badge.tsx';
import { CopyButton } from '../parts/controls.tsx';
import { Diff } from '../parts/documents.tsx';
import { Section, Some } from '../parts/layout.tsx';
import { Answer, Notes } from '../parts/states.tsx';
import { Folded } from './calls.tsx';
import { LogLines } from './log-lines.tsx';

const MAX_PREDICTIONS = 10;
const MEANINGS = {
  changed: '',
  extra: 'only in the replay',
  missing: 'only in the record',
  unreached: 'in the record; the replay stopped before it',
};

function sideOf(changes: FieldDifference[], side: 'before' | 'after'): object {
  return Object.fromEntries(
    changes.flatMap((change) => (change[side] === undefined ? [] : [[change.field, change[side]]])),
  );
}

function Dependent({ fields = [] }: { fields?: string[] | undefined }): ReactNode {
  return <Notes notes={fields.map((field) => `${field} depends on a Secret, so it was not compared.`)} tone="plain" />;
}

function Traces({ thrownAt, stack, logs }: Failure | Divergence): ReactNode {
  return (
    <>
      {thrownAt && (
        <Folded
          name="stack"
          summary={
            <>
              Thrown <code>{thrownAt}</code>
            </>
          }
        >
          <pre className="code">{stack}</pre>
        </Folded>
      )}
      {logs.length > 0 && <h3>Logged in the replay</h3>}
      <LogLines logs={logs} />
    </>
  );
}

function FailsAgain({ failure }: { failure: Failure }): ReactNode {
  const { result, error } = failure.outcome;
  return (
    <>
      <p>
        <Badge word="fails again" tone={toneOf(result)} /> The code does what the record says, and so fails in the same
        way.
      </p>
      <p className={`note whole ${toneOf(result)}`}>{error}</p>
      <Traces {...failure} />
    </>
  );
}

function Verdict({ replayed }: { replayed: Replayed }): ReactNode {
  if (replayed.verdict === 'not-replayable') {
    return (
      <p className="whole">
        <Badge word="not replayable" /> {replayed.reason}
      </p>
    );
  }
  if (replayed.verdict === 'same') {
    return (
      <>
        {replayed.failure ? (
          <FailsAgain failure={replayed.failure} />
        ) : (
          <p>
            <Badge word="same" /> The code does what the record says.
          </p>
        )}
        <Dependent fields={replayed.dependent} />
      </>
    );
  }
  const { differences, predictions, stoppedAt, suspects } = replayed;
  return (
    <>
      <p>
        <Badge word="diverged" /> Removed lines are the record's, and added lines the replay's.
      </p>
      <Some of={differences}>
        {(shown) =>
          shown.map(({ type, subject, field, recorded, replayed: now, changes, restsOn }, at) => (
            <div key={at}>
              <h3>
                <Badge word={type} /> {subject} <span className="dim">{field ?? MEANINGS[type]}</span>
              </h3>
              {restsOn && <p className="dim">This rests on the predicted answer to {restsOn}.</p>}
              {changes?.length ? (
                <Diff before={sideOf(changes, 'before')} after={sideOf(changes, 'after')} />
              ) : (
                (recorded !== undefined || now !== undefined) && <Diff before={recorded} after={now} />
              )}
            </div>
          ))
        }
      </Some>
      <Notes
        notes={[
          ...new Set(
            predictions.map(
              ({ subject, from }) => `The answer to ${subject} was ${from === 'nothing' ? 'guessed' : 'predicted'}.`,
            ),
          ),
        ].slice(0, MAX_PREDICTIONS)}
        tone="plain"
      />
      <Notes
        notes={stoppedAt ? [`The replay stopped at ${stoppedAt}, to which the record has no answer.`] : []}
        tone="plain"
      />
      <Dependent fields={replayed.dependent} />
      <Notes notes={suspects.map((suspect) => `The cause may be: ${suspect}`)} />
      <Traces {...replayed} />
    </>
  );
}

export function Replay({ run: { id, replay } }: { run: Answers['run'] }): ReactNode {
  const [attempt, setAttempt] = useState(0);
  const replayed = useAnswer('replay', { id }, { isWanted: attempt > 0, isFinal: true, revision: attempt });
  return (
    <Section title="Replay">
      <pre className="code">{replay.command}</pre>
      <div className="toolbar">
        <button
          className="primary"
          onClick={() => replayed.isFetching || setAttempt(attempt + 1)}
          aria-disabled={replayed.isFetching}
        >
          Replay on {replay.file ?? 'the built-in controllers'}
        </button>
        <CopyButton label="Copy the command" text={() => replay.command} />
      </div>
      <div className="verdict" aria-live="polite">
        {attempt > 0 && <Answer to={replayed}>{(answer) => <Verdict replayed={answer} />}</Answer>}
      </div>
    </Section>
  );
}
