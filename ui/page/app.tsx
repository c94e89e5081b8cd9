import { useQuery } from '@tanstack/react-query';
import { useEffect, useLayoutEffect, useRef, type ReactNode } from 'react';
import { ask, ConnectionContext, LOADING_POLL_MS, RefusedError, rememberToken } from './api.ts';
import { ChangesView } from './changes/changes-view.tsx';
import { Home } from './changes/home.tsx';
import { Header } from './header.tsx';
import { ObjectView } from './object/object-view.tsx';
import { OverviewView } from './overview/overview-view.tsx';
import { useKeptScroll } from './parts/place.ts';
import { Boundary, Empty, Loading, Title } from './parts/states.tsx';
import { hrefOf, hrefWith, useRoute, type Route } from './route.ts';
import { RunView } from './run/run-view.tsx';
import { TimelineView } from './timeline/timeline-view.tsx';
import { TokenForm } from './token-form.tsx';
import { WhyView } from './why-view.tsx';

const POLL_MS = 1000;

// The browser would scroll before the answers that fill the page are there.
history.scrollRestoration = 'manual';

function Mistake({ name, advice }: NonNullable<Route['mistake']>): ReactNode {
  return (
    <>
      <Title text="This link is not understood" />
      <p className="note bad" role="alert">
        "{name}": {advice} <a href={hrefWith({ [name]: undefined })}>Open the link without it</a>
      </p>
    </>
  );
}

function viewOf({ view, params, mistake }: Route): ReactNode {
  const { id, kind, key, at = params.time } = params;
  if (mistake) return <Mistake {...mistake} />;
  if (view === '') return <Home />;
  if (view === 'changes') return <ChangesView params={params} />;
  if (view === 'overview') return <OverviewView params={params} />;
  if (view === 'timeline') return <TimelineView params={params} />;
  if (view === 'object' && kind && key) return <ObjectView kind={kind} objectKey={key} params={params} />;
  if (view === 'why' && (id || (kind && key))) return <WhyView params={{ ...params, at }} />;
  if (view === 'run' && id) return <RunView id={id} />;
  return (
    <>
      <Title text="Not found" />
      <Empty>
        This link is incomplete. Find the object or run in the <a href={hrefOf('timeline')}>timeline</a>.
      </Empty>
    </>
  );
}

export function App(): ReactNode {
  const route = useRoute();
  const main = useRef<HTMLElement>(null);
  const {
    data: state,
    error,
    isSuccess,
  } = useQuery({
    queryKey: ['state'],
    queryFn: ({ signal }) => ask('state', {}, signal),
    refetchInterval: ({ state: { data, error: last } }) =>
      last instanceof RefusedError ? false : data?.isLoaded === false ? LOADING_POLL_MS : POLL_MS,
  });
  useEffect(() => {
    if (isSuccess) rememberToken();
  }, [isSuccess]);

  // The filters of a view keep its focus and scroll. Anything else is a new page.
  const { view, params } = route;
  const page =
    view === 'timeline' || view === 'changes' ? view : JSON.stringify([view, params.id, params.kind, params.key]);
  const firstPage = useRef(page);
  useLayoutEffect(() => {
    if (page === firstPage.current) return;
    firstPage.current = '';
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [page]);
  useKeptScroll('page', () => document.documentElement);

  if (error instanceof RefusedError && error.status === 401) return <TokenForm />;
  const isLive = state?.origin.type === 'live';
  const connection = state && { ...state, isLive, isConnected: !error && !(isLive && state.problem) };
  return (
    <ConnectionContext value={connection}>
      <Header view={view} connection={connection} isServerGone={error !== null} />
      <main ref={main} tabIndex={-1} key={page} className={view === 'timeline' ? 'full' : undefined}>
        <Boundary>{connection ? viewOf(route) : <Loading />}</Boundary>
      </main>
    </ConnectionContext>
  );
}
