import { keepPreviousData, useQuery, type UseQueryResult } from '@tanstack/react-query';
import type { ReactNode } from 'react';
import type { Origin } from '../../server/history-source.ts';
import type { Overview } from '../../server/overview.ts';
import { ask, LOADING_POLL_MS, useConnection } from '../api.ts';
import { Choice } from '../parts/controls.tsx';
import { Section, Time } from '../parts/layout.tsx';
import { Answer, Notes, Title } from '../parts/states.tsx';
import { change, type Route } from '../route.ts';
import { RANGES, usualRange } from '../timeline/window.ts';
import { counted, durationOf } from '../words.ts';
import { Failing, Fights, Paused, Unready } from './attention.tsx';
import { Controllers } from './controllers.tsx';
import { Members, Partitions, Sources } from './members.tsx';
import { Verdict } from './verdict.tsx';

const POLL_MS = 3000;

/** Unlike other views, this one asks while the log is disconnected too: the server answers with what it last knew. */
function useOverview(since: string): UseQueryResult<Overview> {
  const { isLive, isLoaded } = useConnection();
  return useQuery({
    queryKey: ['overview', since, isLoaded],
    queryFn: ({ signal }) => ask('overview', { since: since === 'all' ? undefined : since }, signal),
    refetchInterval: isLoaded ? isLive && POLL_MS : LOADING_POLL_MS,
    placeholderData: keepPreviousData,
  });
}

function narrowingsOf(origin: Origin): string[] {
  if (origin.type === 'live') return [];
  return [
    ...(origin.namespaces ? [`This bundle has only the namespaces ${origin.namespaces.join(', ')}.`] : []),
    ...(origin.controllers ? [`This bundle has only the runs of ${origin.controllers.join(', ')}.`] : []),
    ...origin.holes,
  ];
}

export function OverviewView({ params }: Pick<Route, 'params'>): ReactNode {
  const { origin, isLive, span, counts } = useConnection();
  const { since = usualRange(isLive) } = params;
  const overview = useOverview(since);
  return (
    <>
      <div className="heading">
        <Title text="Overview" />
        <p className="dim">
          {counted(counts.versions, 'version')} of {counted(counts.objects, 'object')} and {counted(counts.runs, 'run')}
          , in the {durationOf(span.toMs - span.fromMs)} from <Time ms={span.fromMs} precision="seconds" />
        </p>
        {isLive && (
          <Choice
            label="Count runs over"
            value={since}
            choices={RANGES}
            onChoose={(chosen) => change({ since: chosen })}
          />
        )}
      </div>
      <Notes notes={narrowingsOf(origin)} />
      <Answer to={overview}>
        {(answer) => (
          <>
            {answer.live && <Verdict live={answer.live} isAnswered={!overview.isError} />}
            <Failing overview={answer} />
            {answer.live && (
              <>
                <Unready live={answer.live} />
                <Fights live={answer.live} />
                <Paused live={answer.live} />
              </>
            )}
            <Controllers overview={answer} since={since} />
            {answer.live ? (
              <>
                <Partitions live={answer.live} />
                <div className="columns">
                  <Members live={answer.live} />
                  <Sources live={answer.live} />
                </div>
                {answer.live.reach.length > 0 && (
                  <Section title="History kept">
                    {answer.live.reach.map((line) => (
                      <p key={line}>{line}</p>
                    ))}
                  </Section>
                )}
              </>
            ) : (
              <Section title="Sources" count={answer.sourceNames.length}>
                <p>{answer.sourceNames.join(', ')}</p>
                <p className="dim">
                  A bundle holds versions and runs. Members, partitions and pauses show on a live log.
                </p>
              </Section>
            )}
          </>
        )}
      </Answer>
    </>
  );
}
