import { useVirtualizer } from '@tanstack/react-virtual';
import { useEffectEvent, useLayoutEffect, useRef, type ReactNode } from 'react';
import { usePlace } from './place.ts';

interface Props<T> {
  items: T[];
  height: number;
  keyOf: (item: T) => string | number;
  /** The item to scroll into view. */
  current?: T | undefined;
  children: (item: T) => ReactNode;
}

/** The item at the top edge, and how much of it is hidden. Undefined at the start of a list, where new items show. */
type Anchor = { key: string | number; hidden: number } | undefined;

/** A list that has elements only for the items in view. It keeps its place as items come, and after Back. */
export function LongList<T>({ items, height, keyOf, current, children }: Props<T>): ReactNode {
  const scroller = useRef<HTMLDivElement>(null);
  const list = useVirtualizer({
    count: items.length,
    getScrollElement: () => scroller.current,
    estimateSize: () => height,
    overscan: 5,
  });
  useLayoutEffect(() => list.measure(), [list, height]);
  const anchor = useRef<Anchor>(undefined);
  const noteAnchor = (): void => {
    const top = scroller.current?.scrollTop ?? 0;
    const item = items[Math.floor(top / height)];
    anchor.current = top > 0 && item !== undefined ? { key: keyOf(item), hidden: top % height } : undefined;
  };
  const scrollTo = (top: number): void => {
    scroller.current?.scrollTo({ top });
    noteAnchor();
  };
  const returnTo = (place: Anchor): void => {
    const index = place ? items.findIndex((item) => keyOf(item) === place.key) : 0;
    if (index >= 0) scrollTo(index * height + (place?.hidden ?? 0));
  };

  const firstKey = items[0] === undefined ? undefined : keyOf(items[0]);
  const holdAnchor = useEffectEvent(() => anchor.current && returnTo(anchor.current));
  useLayoutEffect(() => holdAnchor(), [firstKey]);

  // A new item moves the current one down, or takes its place at the top. Neither is a choice that calls for a scroll.
  const revealed = useRef<{ key?: string | number; index: number }>({ index: -1 });
  useLayoutEffect(() => {
    if (current === undefined || !scroller.current) return;
    const [last, key, index] = [revealed.current, keyOf(current), items.indexOf(current)];
    revealed.current = { key, index };
    if (index < 0 || key === last.key || index === last.index) return;
    const { scrollTop, clientHeight } = scroller.current;
    scrollTo(Math.min(index * height, Math.max(scrollTop, (index + 1) * height - clientHeight)));
  });
  usePlace('list', () => anchor.current, returnTo);

  return (
    <div ref={scroller} className="long-list" onScroll={noteAnchor}>
      <ul style={{ height: list.getTotalSize() }}>
        {list.getVirtualItems().map(({ index, start }) => {
          const item = items[index] as T;
          return (
            <li
              key={keyOf(item)}
              style={{ top: start, height }}
              aria-posinset={index + 1}
              aria-setsize={items.length}
              aria-current={item === current || undefined}
            >
              {children(item)}
            </li>
          );
        })}
      </ul>
    </div>
  );
}
