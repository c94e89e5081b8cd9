import { createContext, useContext, useEffectEvent, useLayoutEffect, useState } from 'react';
import { onRouteChange, useRoute, type Route } from '../route.ts';

const USER_INPUT = ['wheel', 'pointerdown', 'keydown'];

/** Where each list was when an entry of the browser's history was left. */
const places = new Map<string, unknown>();

/** Tells apart the lists of one view, as by the title of their section. */
export const PlaceScope = createContext('');

/** Reads a place as the route is left, and restores it after Back or Forward. `restore` may return a clean-up. */
export function usePlace<T>(name: string, read: () => T, restore: (place: T) => (() => void) | void): void {
  const { entry } = useRoute();
  const key = JSON.stringify([entry, useContext(PlaceScope), name]);
  const save = useEffectEvent((next: Route) => next.entry !== entry && places.set(key, read()));
  const load = useEffectEvent(() => (places.has(key) ? restore(places.get(key) as T) : undefined));
  useLayoutEffect(() => onRouteChange((next) => save(next)), []);
  useLayoutEffect(() => load(), [key]);
}

/** State that Back and Forward restore, such as how much of a list is unfolded. */
export function useKeptState<T>(name: string, initial: T): [T, (value: T) => void] {
  const [value, setValue] = useState(initial);
  usePlace(name, () => value, setValue);
  return [value, setValue];
}

/** The content comes with later answers, so this goes on trying until it is tall enough, or the user takes over. */
function scrollBack(scroller: Element, top: number): () => void {
  const attempt = (): void => {
    scroller.scrollTop = top;
    if (scroller.scrollTop > top - 1) stop();
  };
  const observer = new ResizeObserver(attempt);
  const stop = (): void => {
    observer.disconnect();
    for (const type of USER_INPUT) removeEventListener(type, stop, true);
  };
  for (const child of scroller.children) observer.observe(child);
  for (const type of USER_INPUT) addEventListener(type, stop, true);
  attempt();
  return stop;
}

export function useKeptScroll(name: string, scrollerOf: () => Element | null): void {
  usePlace(
    name,
    () => scrollerOf()?.scrollTop ?? 0,
    (top) => {
      const scroller = scrollerOf();
      return scroller ? scrollBack(scroller, top) : undefined;
    },
  );
}
