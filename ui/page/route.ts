import { useLayoutEffect, useSyncExternalStore } from 'react';
import { parseLink, type Link } from './link.ts';

export type View = 'changes' | 'overview' | 'timeline' | 'object' | 'why' | 'run';
export type Params = Record<string, string | number | undefined>;

/** All that a view shows is in its route, so that any of them can be shared. */
export interface Route extends Link {
  /** Names the entry of the browser's history, to which Back and Forward return. */
  entry: string;
}

export function queryOf(params: Params): string {
  const given = Object.entries(params).filter(([, value]) => value !== undefined && value !== '');
  const query = new URLSearchParams(given.map(([name, value]) => [name, String(value)])).toString();
  // A query string may hold / and :, and keys and times read better with them.
  return query && `?${query.replaceAll('%2F', '/').replaceAll('%3A', ':')}`;
}

export function hrefOf(view: View, params: Params = {}): string {
  return `#/${view}${queryOf(params)}`;
}

/** An entry that a link has just made has no name yet. */
function entryNow(): string {
  if (typeof history.state !== 'string') history.replaceState(crypto.randomUUID(), '');
  return history.state as string;
}

const listeners = new Set<(next: Route) => void>();
let hash = location.hash;
let route: Route = { ...parseLink(hash), entry: entryNow() };
let pinned: Params = {};

function arrive(newHash: string, entry: string): void {
  if (newHash === hash && entry === route.entry) return;
  [hash, route] = [newHash, { ...parseLink(newHash), entry }];
  for (const listener of listeners) listener(route);
}

for (const type of ['popstate', 'hashchange']) addEventListener(type, () => arrive(location.hash, entryNow()));

/** The listener is called while the page still shows the route before. */
export function onRouteChange(listener: (next: Route) => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function useRoute(): Route {
  return useSyncExternalStore(onRouteChange, () => route);
}

/** The present route, with some of its parameters changed. */
export function hrefWith(changes: Params): string {
  return hrefOf(route.view as View, { ...route.params, ...changes });
}

/**
 * The route changes at once, so that the next key starts from it. With `replace`, Back skips the step, as suits each
 * letter of a search.
 */
export function change(changes: Params, how: 'assign' | 'replace' = 'assign'): void {
  const href = hrefWith(changes);
  if (href === hash) return;
  const entry = how === 'assign' ? crypto.randomUUID() : route.entry;
  arrive(href, entry);
  history[how === 'assign' ? 'pushState' : 'replaceState'](entry, '', href);
}

/** Gives the parameters that make a view which moves with the present show the same later. */
export function usePinnedParams(params: Params): void {
  useLayoutEffect(() => {
    pinned = params;
    return () => {
      pinned = {};
    };
  });
}

/** A link to what is in view, without the token. */
export function permalink(): string {
  return `${location.origin}/${hrefWith(pinned)}`;
}
