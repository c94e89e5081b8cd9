import { useRef, type ReactNode } from 'react';
import { useConnection } from '../api.ts';
import { Choice, useKeys } from '../parts/controls.tsx';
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

function anyOr(any: string, names: string[]): Map<string, string> {
  return new Map([['', any], ...names.map((name) => [name, name] as const)]);
}

export function Filters({ params }: Pick<Route, 'params'>): ReactNode {
  const { kinds, namespaces, controllers } = useConnection();
  const search = useRef<HTMLInputElement>(null);
  useKeys({ '/': () => search.current?.select() });
  const filter = (name: string, label: string, choices: Record<string, string> | Map<string, string>): ReactNode => (
    <Choice label={label} value={params[name]} choices={choices} onChoose={(value) => change({ [name]: value })} />
  );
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
      {filter('kind', 'Kind', anyOr('Any kind', kinds))}
      {filter('namespace', 'Namespace', anyOr('Any namespace', namespaces))}
      {filter('controller', 'Controller', anyOr('Any controller', controllers))}
      {filter('outcome', 'Outcome', OUTCOMES)}
      {filter('order', 'Order', ORDERS)}
    </div>
  );
}
