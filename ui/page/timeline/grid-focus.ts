import { useLayoutEffect, useRef, type DOMAttributes, type KeyboardEvent, type RefObject } from 'react';

const SCROLLING_KEYS = ['PageUp', 'PageDown', 'Home', 'End'];

function firstInView(grid: HTMLElement): HTMLElement | undefined {
  const { top } = grid.getBoundingClientRect();
  return [...grid.querySelectorAll<HTMLElement>('.label a')].find((label) => label.getBoundingClientRect().top >= top);
}

/**
 * The grid is one stop for Tab. Within it, up and down go from row to row, and left and right from mark to mark. Rows
 * and marks come and go, so this hook belongs to the component that draws them.
 */
export function useGridFocus(
  grid: RefObject<HTMLElement | null>,
  rowCount: number,
  scrollToRow: (index: number) => void,
): DOMAttributes<HTMLElement> {
  const focused = useRef<{ element: Element; row: Element | null }>(undefined);
  /** The index of a row that the arrows have reached before it was drawn. */
  const awaited = useRef<number>(undefined);

  const focusRow = (index: number): boolean => {
    const label = grid.current?.querySelector<HTMLElement>(`[aria-rowindex="${index + 1}"] a`);
    label?.focus();
    awaited.current = label ? undefined : index;
    return Boolean(label);
  };
  useLayoutEffect(() => {
    if (awaited.current !== undefined) focusRow(awaited.current);
    const { element, row } = focused.current ?? {};
    if (!element || element.isConnected) return;
    // The browser would give the focus of a mark or row that has gone to the page, where the arrows do nothing.
    focused.current = undefined;
    ((row?.isConnected && row.querySelector('a')) || grid.current)?.focus({ preventScroll: true });
  });

  const onKeyDown = (event: KeyboardEvent<HTMLElement>): void => {
    const { key, currentTarget } = event;
    const target = event.target as HTMLElement;
    // The row that has the focus is about to scroll away, and would take the focus with it.
    if (SCROLLING_KEYS.includes(key)) currentTarget.focus();
    if (!key.startsWith('Arrow') || event.altKey || event.metaKey) return;
    event.preventDefault();
    const row = target.closest('[role=row]');
    const index = awaited.current ?? (row ? Number(row.ariaRowIndex) - 1 : undefined);
    if (index === undefined) return firstInView(currentTarget)?.focus();
    if (key === 'ArrowUp' || key === 'ArrowDown') {
      const next = Math.max(0, Math.min(rowCount - 1, index + (key === 'ArrowUp' ? -1 : 1)));
      if (!focusRow(next)) scrollToRow(next);
    } else if (row && awaited.current === undefined) {
      const links = [...row.querySelectorAll<HTMLElement>('a')];
      // Left of the label is the latest mark.
      links.at((links.indexOf(target) + (key === 'ArrowLeft' ? -1 : 1)) % links.length)?.focus();
    }
  };
  return {
    onKeyDown,
    onFocus: ({ target }) => (focused.current = { element: target, row: target.closest('[role=row]') }),
    onBlur: () => (focused.current = awaited.current = undefined),
  };
}
