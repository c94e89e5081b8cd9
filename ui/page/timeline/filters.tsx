import { useRef, type ReactNode } from 'react';
import { useConnection } from '../api.ts';
import { Filter, NameFilter, useKeys } from '../parts/controls.tsx';
import { change, type Route } from '../route.ts';

const OUTCOMES = {
  '': 'Any outcome',
  failed: 'Not success',
  success: 'success',
  conflict: 'conflict',
  error: 'error',
  terminal: 'terminal',
  timeout: 'timeout',
  aborted: 'aborted',
};
const ORDERS = { '': 'By name', latest: 'Latest first', busiest: 'Busiest first' };

export function Filters({ params }: Pick<Route, 'params'>): ReactNode {
  const { kinds, namespaces, controllers } = useConnection();
  const search = useRef<HTMLInputElement>(null);
  useKeys({ '/': () => search.current?.select() });
  return (
    <div className="toolbar filters" role="search">
      <input
        ref={search}
        type="search"
        aria-label="Search objects"
        aria-keyshortcuts="/"
        placeholder="Search objects  ( / )"
        value={params.search ?? ''}
        onChange={({ target }) => change({ search: target.value }, 'replace')}
      />
      <NameFilter label="Kind" names={kinds} />
      <NameFilter label="Namespace" names={namespaces} />
      <NameFilter label="Controller" names={controllers} />
      <Filter name="outcome" label="Outcome" choices={OUTCOMES} />
      <Filter name="order" label="Order" choices={ORDERS} />
    </div>
  );
}
