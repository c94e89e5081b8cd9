import type { ReactNode } from 'react';
import type { Graph, GraphNode, GraphStep, Place } from '../../libs/history/why/graph.ts';
import { NOT_AUTHENTICATED } from '../../libs/history/why/names.ts';
import { useAnswer } from './api.ts';
import { Badge } from './parts/badge.tsx';
import { Fields } from './parts/fields.tsx';
import { Section, Time } from './parts/layout.tsx';
import { Answer, Notes, Title } from './parts/states.tsx';
import { hrefOf, usePinnedParams, type Route } from './route.ts';
import { counted, isoOf } from './words.ts';

const LEAD_IN_MS = 1000;
const TYPE_WORDS = { version: 'Version', run: 'Run', writer: 'Writer', other: '' };
const CERTAINTIES = {
  proven: 'A record shows it.',
  witnessed: 'The witness saw a request that fits this version.',
  inferred: 'Going by managedFields, which a client fills in itself, or by the evidence that is given.',
  unknown: 'Nothing recorded says, and Tidelog does not guess.',
};

function hrefTo(place: Place): string {
  if (place.view !== 'timeline') return hrefOf(place.view, { ...place, view: undefined });
  const { controller, search, sinceMs } = place;
  return hrefOf('timeline', { controller, search, since: isoOf(sinceMs - LEAD_IN_MS) });
}

function hasUnauthenticated(steps: GraphStep[]): boolean {
  return steps.some(
    ({ node, branches, alternatives }) =>
      node.remarks.includes(NOT_AUTHENTICATED) || [...branches, ...alternatives].some(hasUnauthenticated),
  );
}

/** The verdict names users too, so their caveat stands beside it, once. The nodes only have a badge. */
function notesOf({ warnings, steps, asides }: Graph): string[] {
  const needsCaveat = hasUnauthenticated([...steps, ...asides.flatMap((aside) => aside.steps)]);
  return [...new Set([...(needsCaveat ? [NOT_AUTHENTICATED] : []), ...warnings])];
}

function titleOf({ type, title, status }: GraphNode): string {
  if (type === 'run') return `Why ${title} ran`;
  return `Why ${title} ${status === 'created' || status === 'deleted' ? `was ${status}` : 'changed'}`;
}

/** The steps, with a word before the first one's relation. */
function ledBy(word: string, steps: GraphStep[]): GraphStep[] {
  return steps.map((step, at) => (at === 0 ? { ...step, relation: `${word} ${step.relation}` } : step));
}

function Node({ node }: { node: GraphNode }): ReactNode {
  const { type, title, timeMs, fields, error, opens } = node;
  const remarks = node.remarks.filter((remark) => remark !== NOT_AUTHENTICATED);
  const status = remarks.length < node.remarks.length ? 'not authenticated' : node.status;
  return (
    <a className={`node ${type}`} href={hrefTo(opens)}>
      <span className="summary">
        <span className="type">{TYPE_WORDS[type]}</span> <strong>{title}</strong> {status && <Badge word={status} />}{' '}
        {timeMs !== undefined && <Time ms={timeMs} />}
      </span>
      <Fields fields={fields} />
      {error && <span className="error">{error}</span>}
      {remarks.length > 0 && <span className="dim">{remarks.join(' ')}</span>}
    </a>
  );
}

function Steps({ steps }: { steps: GraphStep[] }): ReactNode {
  return (
    <ol>
      {steps.map(({ certainty, relation, node, branches, moreBranches, alternatives }, at) => (
        <li key={at}>
          <div className={`edge ${certainty}`}>
            {[
              ...branches.map((branch) => ledBy('also', branch)),
              ...alternatives.map((branch, index) => ledBy(index === 0 ? 'either' : 'or', branch)),
            ].map((branch, index) => (
              <div key={index} className="branch">
                <Steps steps={branch} />
              </div>
            ))}
            {moreBranches > 0 && <p className="dim">and {counted(moreBranches, 'more cause')}</p>}
            <p>
              <Badge word={certainty} /> {alternatives.length > 0 ? `or ${relation}` : relation}
            </p>
          </div>
          <Node node={node} />
        </li>
      ))}
    </ol>
  );
}

function Legend(): ReactNode {
  return (
    <Section title="How sure a link is">
      <dl className="certainties">
        {Object.entries(CERTAINTIES).map(([certainty, meaning]) => (
          <div key={certainty} className={`edge ${certainty}`}>
            <dt>
              <Badge word={certainty} />
            </dt>
            <dd className="dim">{meaning}</dd>
          </div>
        ))}
      </dl>
    </Section>
  );
}

export function WhyView({ params: { id, kind, key, at } }: Pick<Route, 'params'>): ReactNode {
  const graph = useAnswer('why', id ? { id } : { kind, key, at });
  const { data } = graph;
  const shown = data?.subject.opens;
  usePinnedParams(shown?.view === 'object' ? { at: shown.at, time: undefined } : {});
  return (
    <>
      <Title text={data ? titleOf(data.subject) : id ? 'Why it ran' : `Why ${kind} ${key} changed`} />
      <Answer to={graph}>
        {({ verdict, subject, steps, asides, leads }) => (
          <>
            <p className="note info conclusion">{verdict}</p>
            {data && <Notes notes={notesOf(data)} />}
            <div className="why">
              <div>
                <section className="graph" aria-label="The chain of causes, back in time">
                  <Node node={subject} />
                  <Steps steps={steps} />
                </section>
                {asides.map((aside) => (
                  <Section key={aside.title} title={aside.title}>
                    <p className="note info">{aside.verdict}</p>
                    <div className="graph">
                      {aside.subject && <Node node={aside.subject} />}
                      <Steps steps={aside.steps} />
                    </div>
                  </Section>
                ))}
              </div>
              <div>
                {leads.length > 0 && (
                  <Section title="Deleted just before">
                    <p className="dim">Kubernetes deletes what these held. They are leads, and not proven causes.</p>
                    {leads.map((lead) => (
                      <Node key={lead.title} node={lead} />
                    ))}
                  </Section>
                )}
                <Legend />
              </div>
            </div>
          </>
        )}
      </Answer>
    </>
  );
}
